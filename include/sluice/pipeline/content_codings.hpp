#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "sluice/pipeline/route_builder.hpp"

namespace sluice {

// What a handler that serves files needs to know about a route's compression.
class ContentCodings {
 public:
  // A compressed copy that may lie beside a file.
  struct Precompressed {
    std::string_view coding;
    std::string_view suffix;
    bool is_accepted;  // This client accepts the coding.
    bool varies;       // If the copy exists, the reply must say that it depends on Accept-Encoding.
  };

  virtual ~ContentCodings() = default;
  // Lists the possible precompressed copies, with the most preferred first.
  virtual std::vector<Precompressed> precompressed(Exchange& exchange) const = 0;
};

// The feature with this base compresses replies.
class Compression {
 public:
  virtual ~Compression() = default;
  // Returns null if the route has no compression of any kind.
  virtual std::shared_ptr<const ContentCodings> codings_for(RouteBuilder& route) = 0;
};

}  // namespace sluice
