#include "features/llm_usage/model_request.hpp"

#include <algorithm>
#include <charconv>

#include <nlohmann/json.hpp>

#include "sluice/base/json.hpp"
#include "sluice/base/json_scanner.hpp"

namespace sluice::features::llm_usage {
namespace {

constexpr std::size_t longest_model = 256;
constexpr std::int64_t guessed_output_tokens = 1024;
constexpr std::int64_t tokens_in_a_file = 1000;
constexpr std::int64_t most_choices = 128;

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, name) > 0;
}

// An image or a document that is given in base64 costs far fewer tokens than text of its size.
bool is_file(const JsonScanner::Scalar& value) {
  return tokens_in(value.size) > tokens_in_a_file &&
         is_one_of(value.path.back(), {"data", "url", "image_url", "file_data"}) &&
         value.text.find(' ') == std::string_view::npos;
}

// Gemini names the model in the path, as in "/v1beta/models/NAME:generateContent".
std::string_view model_in(std::string_view path) {
  constexpr std::string_view folder = "/models/";
  const std::size_t start = path.rfind(folder);
  const std::size_t end = path.rfind(':');
  if (start == std::string_view::npos || end == std::string_view::npos || end < start) return {};
  return path.substr(start + folder.size(), std::min(end - start - folder.size(), longest_model));
}

}  // namespace

std::optional<std::int64_t> parse_tokens(std::string_view text) {
  double number = -1;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size() || !(number >= 0)) return std::nullopt;
  return static_cast<std::int64_t>(std::min<double>(number, most_tokens));
}

ModelRequest ModelRequest::of(std::string_view path, std::string_view body) {
  ModelRequest request{std::string{model_in(path)}};
  if (body.empty()) return request;
  std::size_t text_bytes = 0;
  std::int64_t most_output = 0;
  std::int64_t choices = 1;
  const bool path_names_model = !request.model.empty();
  JsonScanner scanner{
      longest_model, [&](const JsonScanner::Scalar& value) {
        if (value.path.empty()) return;
        const std::string& name = value.path.back();
        const bool is_setting =
            value.path.size() == 1 ||
            (value.path.size() == 2 && is_one_of(value.path[0], {"generationConfig", "generation_config"}));
        if (is_setting &&
            is_one_of(name, {"max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens"})) {
          most_output = std::max(most_output, parse_tokens(value.text).value_or(0));
        } else if (is_setting && is_one_of(name, {"n", "best_of", "candidateCount", "candidate_count"})) {
          choices = std::clamp(parse_tokens(value.text).value_or(1), choices, most_choices);
        } else if (value.path.size() == 1 && name == "model") {
          if (!path_names_model) request.model = value.text;
        } else if (is_file(value)) {
          request.input_tokens += tokens_in_a_file;
        } else if (value.is_string || name.empty()) {
          text_bytes += value.size;
        }
      }};
  scanner.feed(body.substr(body.starts_with("\xef\xbb\xbf") ? 3 : 0));
  request.input_tokens += tokens_in(scanner.is_complete() ? text_bytes : body.size());
  request.states_output = most_output > 0 || path.ends_with("/embeddings");
  request.output_tokens = std::min((request.states_output ? most_output : guessed_output_tokens) * choices,
                                   most_tokens - request.input_tokens);
  return request;
}

std::optional<std::string> with_usage_included(std::string_view path, std::string_view body) {
  if ((!path.ends_with("/completions") && !path.ends_with("/completions/")) || parse_json(body).is_discarded())
    return std::nullopt;
  // The order of a schema's members steers the model, so it is kept.
  nlohmann::ordered_json request = nlohmann::ordered_json::parse(body);
  if (!request.is_object() || !request.contains("stream") || request["stream"] != true) return std::nullopt;
  nlohmann::ordered_json& options = request["stream_options"];
  if (!options.is_object()) options = nlohmann::ordered_json::object();
  options["include_usage"] = true;
  return request.dump();
}

}  // namespace sluice::features::llm_usage
