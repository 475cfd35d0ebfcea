#pragma once

#include <string>

#include "sluice/pipeline/feature.hpp"

namespace sluice::features::static_files {

// `autoindex` and its settings.
class Listing {
 public:
  static void declare(Registry& registry);
  explicit Listing(RouteBuilder& route);

  bool is_on() const { return is_on_; }
  // Answers with the entries of the folder at this path, other than those whose names start with a dot.
  Task<Verdict> send(std::string path, Exchange& exchange) const;

  struct Style {
    enum class Format { html, xml, json, jsonp };

    Format format = Format::html;
    bool shows_exact_size = true;
    bool shows_local_time = false;
  };

 private:
  bool is_on_;
  Style style_;
};

}  // namespace sluice::features::static_files
