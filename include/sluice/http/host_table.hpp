#pragma once

#include <vector>

#include "sluice/base/text.hpp"

namespace sluice {

// Values by host name, in nginx's order: the name itself, the longest "*.name", then the longest "name.*". All names
// are in lower case.
template <class T>
class HostTable {
 public:
  // Adds a name. ".name" means both "name" and "*.name". On a clash, the earlier value stays and is passed to
  // `on_clash`.
  template <class OnClash>
  void add(std::string_view name, const T& value, OnClash on_clash) {
    const auto claim = [&](StringMap<T>& table, std::string_view key) {
      if (const auto [place, is_new] = table.emplace(key, value); !is_new) on_clash(place->second);
    };
    if (name.starts_with("*.")) return claim(suffixes_, name.substr(1));
    if (name.ends_with(".*")) return claim(prefixes_, name.substr(0, name.size() - 1));
    if (name.starts_with('.')) claim(suffixes_, name);
    claim(exact_, name.substr(name.starts_with('.') ? 1 : 0));
  }
  // Adds a name that has no wildcard. Returns false if the name is already present.
  bool add_exact(std::string_view name, const T& value) { return exact_.emplace(name, value).second; }

  const T* find(std::string_view host) const {
    constexpr auto npos = std::string_view::npos;
    const T* found = lookup(exact_, host);
    if (host.size() > longest_name || (suffixes_.empty() && prefixes_.empty())) return found;
    for (std::size_t dot = host.find('.'); !found && dot != npos; dot = host.find('.', dot + 1))
      found = lookup(suffixes_, host.substr(dot));
    for (std::size_t dot = host.rfind('.'); !found && dot != npos && dot > 0; dot = host.rfind('.', dot - 1))
      found = lookup(prefixes_, host.substr(0, dot + 1));
    return found;
  }

  std::vector<const T*> values() const {
    std::vector<const T*> all;
    for (const auto* table : {&exact_, &suffixes_, &prefixes_}) {
      for (const auto& entry : *table) all.push_back(&entry.second);
    }
    return all;
  }

  static constexpr std::size_t longest_name = 255;

 private:
  static const T* lookup(const StringMap<T>& table, std::string_view key) {
    const auto place = table.find(key);
    return place == table.end() ? nullptr : &place->second;
  }

  StringMap<T> exact_;
  StringMap<T> suffixes_;  // A key looks like ".example.com".
  StringMap<T> prefixes_;  // A key looks like "mail.".
};

}  // namespace sluice
