#include <fmt/core.h>

#include "features/compression/compressor.hpp"
#include "features/compression/negotiation.hpp"
#include "sluice/pipeline/content_codings.hpp"

namespace sluice::features::compression {
namespace {

constexpr std::size_t compressed_copies_size = 16 * 1024 * 1024;

// A compressed body is not the same bytes as the original, so it cannot have the original's strong ETag.
void weaken_etag(Exchange& exchange) {
  Headers& fields = exchange.response.headers;
  const std::optional<std::string_view> etag = fields.find("ETag");
  if (!etag || etag->starts_with("W/")) return;
  fields.remove("ETag");
  if (etag->starts_with('"')) fields.add("ETag", exchange.arena.join({"W/", *etag}));
}

// Whether a 304 answers a client that holds the compressed form, which its weakened ETag shows.
bool confirms_compressed_copy(const Exchange& exchange) {
  const std::string_view etag = exchange.response.headers.find("ETag").value_or("");
  bool is_weakened = false;
  for_each_item(exchange.request.headers, "If-None-Match",
                [&](std::string_view tag) { is_weakened |= tag.starts_with("W/") && tag.substr(2) == etag; });
  return is_weakened;
}

class RouteCompression final : public ReplyFilter, public ContentCodings {
 public:
  RouteCompression(Settings settings, PerWorker<CompressedCopies> copies)
      : settings_(std::move(settings)), copies_(copies) {}

  BodyFilter* open(Exchange& exchange) const override {
    if (exchange.parent || exchange.is_background) return nullptr;
    Response& response = exchange.response;
    const bool is_revalidation = response.status == 304 && confirms_compressed_copy(exchange);
    const Choice choice = choose_coding(settings_, exchange.request, response);
    if ((choice.varies || is_revalidation) && settings_.adds_vary) add_vary(response.headers, "Accept-Encoding");
    if (choice.coding || is_revalidation) weaken_etag(exchange);
    if (!choice.coding) return nullptr;
    response.headers.set("Content-Encoding", choice.coding->coding->name);
    // These headers describe the uncompressed bytes.
    for (const auto* name : {"Accept-Ranges", "Content-MD5", "Content-Digest", "Repr-Digest"})
      response.headers.remove(name);
    const std::optional<std::uint64_t> length = std::exchange(response.content_length, std::nullopt);
    if (exchange.request.is_head()) return nullptr;
    return &exchange.make<Compressor>(response, *choice.coding, length, exchange.local(copies_));
  }

  std::vector<Precompressed> precompressed(Exchange& exchange) const override {
    std::multimap<int, Precompressed, std::greater<>> by_quality;
    for (const CodingSettings& coding : settings_.codings) {
      if (coding.serves_static == CodingSettings::Static::off) continue;
      const bool is_always = coding.serves_static == CodingSettings::Static::always;
      const int quality =
          exchange.parent ? 0 : acceptance(*coding.coding, settings_, exchange.request, exchange.response);
      by_quality.insert(
          {quality, {coding.coding->name, coding.suffix, is_always || quality > 0, !is_always && settings_.adds_vary}});
    }
    std::vector<Precompressed> copies;
    copies.reserve(by_quality.size());
    for (const auto& [quality, copy] : by_quality) copies.push_back(copy);
    return copies;
  }

  bool changes_body(Exchange& exchange) const override {
    return choose_coding(settings_, exchange.request, exchange.response).coding != nullptr;
  }

 private:
  Settings settings_;
  PerWorker<CompressedCopies> copies_;
};

Variable ratio_of(const Coding& coding) {
  return Variable::given_by(source::reply, [&coding](Exchange& exchange) -> Value {
    const Compressor* compressor = exchange.find<Compressor>();
    const std::optional<double> ratio =
        compressor && &compressor->coding() == &coding ? compressor->ratio() : std::nullopt;
    return ratio ? Value{exchange.arena.keep(fmt::format("{:.2f}", *ratio))} : std::nullopt;
  });
}

class CompressionFeature final : public Feature, public Compression {
 public:
  void declare(Registry& registry) override {
    declare_directives(registry);
    registry.variable("gzip_ratio", ratio_of(gzip_coding));
    registry.variable("brotli_ratio", ratio_of(brotli_coding));
    registry.variable("zstd_ratio", ratio_of(zstd_coding));
  }

  void compile(RouteBuilder& route) override {
    if (const auto filter = filter_for(route)) route.add_filter(FilterStage::encode, filter);
  }

  std::shared_ptr<const ContentCodings> codings_for(RouteBuilder& route) override { return filter_for(route); }

 private:
  // A block with no compression directive shares its parent's filter, so extra locations cost nothing.
  std::shared_ptr<const RouteCompression> filter_for(RouteBuilder& route) {
    const Directive& block = route.block();
    const auto [place, is_new] = filters_.try_emplace(&block);
    if (!is_new) return place->second;
    const bool has_own = std::ranges::any_of(block.children, [](const auto& child) {
      return child->name.starts_with("gzip") || child->name.starts_with("brotli") || child->name.starts_with("zstd");
    });
    if (!has_own) return place->second = filters_[block.parent];
    Settings settings = read_settings(route);
    if (settings.codings.empty()) return nullptr;
    const auto copies = route.loader().per_worker<CompressedCopies>(
        "", [](Worker&) { return std::make_shared<CompressedCopies>(compressed_copies_size); });
    return place->second = std::make_shared<RouteCompression>(std::move(settings), copies);
  }

  std::map<const Directive*, std::shared_ptr<const RouteCompression>> filters_;
};

}  // namespace

std::unique_ptr<Feature> create() { return std::make_unique<CompressionFeature>(); }

}  // namespace sluice::features::compression
