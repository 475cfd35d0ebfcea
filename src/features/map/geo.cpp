#include <map>

#include <boost/endian/conversion.hpp>
#include <boost/icl/interval_map.hpp>

#include "features/map/table.hpp"
#include "sluice/http/forwarded_for.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice::features::map {
namespace {

std::uint32_t number_of(const IpAddress& v4) { return boost::endian::load_big_u32(v4.bytes.data()); }

Network read_network(const Argument& text) {
  const std::optional<Network> network = Network::parse(text.text());
  if (!network || text == "unix:") text.fail_expecting("an address, or a network such as 10.0.0.0/8");
  return *network;
}

// A `geo` block. The most specific network wins, and among ranges the one that is written last.
class Geo final : public Table {
 public:
  Geo(const Directive& block, Loader& loader) {
    for (const Directive* entry : block.all("entry")) {
      const Argument& key = (*entry)[0];
      if (entry->args.size() == 1 && (key == "ranges" || key == "proxy_recursive" || key == "volatile")) {
        has_ranges_ |= key == "ranges";
        is_recursive_ |= key == "proxy_recursive";
      } else if (entry->args.size() != 2) {
        entry->fail(R"(a line of "geo" takes an address and a value; is a ";" missing?)");
      } else if (key == "proxy") {
        proxies_.push_back(read_network((*entry)[1]));
      } else if (key == "default") {
        default_ = value_for((*entry)[1]);
      } else {
        add(*entry, loader);
      }
    }
  }

  const Template* find(std::string_view source, Exchange& exchange) const override {
    // As in nginx, text that is no address counts as 255.255.255.255.
    IpAddress address = IpAddress::parse(source).value_or(IpAddress{IpAddress::Family::v4, {255, 255, 255, 255}});
    if (is_in(proxies_, address)) {
      if (const auto client = forwarded_client(exchange.request.headers, "X-Forwarded-For", proxies_, is_recursive_))
        address = client->address;
    }
    if (has_ranges_ && address.family == IpAddress::Family::v4) {
      if (const auto range = ranges_.find(number_of(address)); range != ranges_.end()) return range->second;
    }
    for (const auto& [bits, networks] : by_prefix_) {
      if (const auto network = networks.find(address.masked(bits)); network != networks.end()) return network->second;
    }
    return default_;
  }

  std::vector<const Template*> results() const override { return {}; }

 private:
  using Ranges = boost::icl::interval_map<std::uint64_t, const Template*>;

  static Ranges::interval_type read_range(const Argument& text) {
    std::string_view rest = text.text();
    const std::optional<IpAddress> first = IpAddress::parse(take_until(rest, '-'));
    const std::optional<IpAddress> last = IpAddress::parse(rest);
    if (!first || !last || last->family != IpAddress::Family::v4 || *first > *last)
      text.fail_expecting("a range such as 10.0.0.0-10.0.0.255");
    return Ranges::interval_type::right_open(number_of(*first), std::uint64_t{number_of(*last)} + 1);
  }

  const Template* value_for(const Argument& text) {
    return &values_.try_emplace(text.text(), std::vector<Template::Part>{{text.text()}}).first->second;
  }

  void add(const Directive& entry, Loader& loader) {
    const bool deletes = entry[0] == "delete";
    if (has_ranges_) {
      ranges_.erase(read_range(entry[deletes ? 1 : 0]));
      if (!deletes) ranges_.insert({read_range(entry[0]), value_for(entry[1])});
      return;
    }
    const Network network = read_network(entry[deletes ? 1 : 0]);
    auto& networks = by_prefix_[network.prefix_bits];
    if (networks.erase(network.base) > 0 && !deletes)
      loader.warn(entry, "the network \"" + entry[0].shown() + "\" is given again");
    if (!deletes) networks[network.base] = value_for(entry[1]);
  }

  bool has_ranges_ = false;
  bool is_recursive_ = false;
  std::vector<Network> proxies_;
  StringMap<Template> values_;
  const Template* default_ = nullptr;
  std::map<int, std::map<IpAddress, const Template*>, std::greater<>> by_prefix_;
  Ranges ranges_;
};

}  // namespace

std::unique_ptr<Table> read_geo(const Directive& block, Loader& loader) { return std::make_unique<Geo>(block, loader); }

}  // namespace sluice::features::map
