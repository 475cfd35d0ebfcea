#pragma once

#include "sluice/pipeline/sql_client.hpp"

namespace sluice::features::mysql {

// Opens a connection for a script, which sends its SQL as text.
Task<SqlConnected> open_script_session(Loop& loop, SqlLogin login);

}  // namespace sluice::features::mysql
