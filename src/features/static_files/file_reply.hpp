#pragma once

#include "features/static_files/root.hpp"
#include "sluice/http/conditions.hpp"
#include "sluice/pipeline/content_codings.hpp"

namespace sluice::features::static_files {

struct ReplySettings {
  bool sends_etag = true;
  ModifiedSince modified_since = ModifiedSince::exact;
  std::shared_ptr<const ContentCodings> codings;  // This is null if the route has no compression.
};

// Answers with a regular file, or the parts of it that are asked for. `coding` names the file's compression, if any.
Task<Verdict> send_file(OpenFile& file, std::string_view coding, const ReplySettings& settings, Exchange& exchange);

}  // namespace sluice::features::static_files
