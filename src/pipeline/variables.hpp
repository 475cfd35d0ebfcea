#pragma once

#include "sluice/pipeline/feature.hpp"

namespace sluice {

// nginx's variables for the request, the connection, the reply and the time.
void declare_core_variables(Registry& registry);

// $request_body, $json_FIELD and $form_FIELD.
void declare_body_variables(Registry& registry);
void declare_tls_variables(Registry& registry);

}  // namespace sluice
