#pragma once

#include "features/static_files/conditions.hpp"
#include "features/static_files/root.hpp"

namespace sluice::features::static_files {

struct ReplySettings {
  bool sends_etag = true;
  ModifiedSince modified_since = ModifiedSince::exact;
};

// Answers with a regular file, or the parts of it that are asked for.
Task<Verdict> send_file(OpenFile file, const ReplySettings& settings, Exchange& exchange);

}  // namespace sluice::features::static_files
