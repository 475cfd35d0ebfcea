#include "redis/placements.hpp"

#include <nlohmann/json.hpp>

#include "redis/append_only_files.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/data_folder.hpp"
#include "sluice/base/files.hpp"
#include "sluice/base/log.hpp"
#include "sluice/base/text.hpp"

namespace sluice::redis {
namespace {

using Json = nlohmann::json;

constexpr const char* file_name = "placements.json";
constexpr int format = 1;

struct Kind {
  std::string name;
  std::string_view key_start;  // This is empty if the keys may have any name.
};

Kind kind_of(Stored what) {
  if (what == Stored::consumers) return {"consumers", "sluice:consumer:1:"};
  if (what == Stored::links) return {"links", "sluice:link:1:"};
  return what == Stored::sales ? Kind{"sales", "sluice:sale:1:"} : Kind{"keys", ""};
}

std::string digest_of(std::string_view text) { return to_hex(sha256(text)).substr(0, 16); }

// Returns digests of the key space (database and prefix) and of the server. They are separate so that a block may
// change either its name or its address.
std::string digest_of_place(const Settings& redis) {
  std::string server = redis.master;
  for (const Address& address : redis.addresses) server += ' ' + address.shown;
  const bool is_built_in = redis.identity == private_name;
  return (is_built_in ? "built-in" : digest_of(fmt::format("{} {}", redis.login.database, redis.prefix))) + ' ' +
         digest_of(server);
}

std::string_view key_space_in(std::string_view place) { return take_until(place, ' '); }

}  // namespace

const Placements::Record& Placements::saved() {
  if (saved_) return *saved_;
  const std::filesystem::path path = folder_ / file_name;
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return saved_.emplace();
  try {
    const Json document = Json::parse(read_text_file(path, 1024 * 1024));
    if (document.at("format") != format) throw std::runtime_error{"it has a format that this release does not read"};
    return saved_.emplace(document.at("redis").get<Record>());
  } catch (const std::exception& error) {
    throw ConfigError{fmt::format(R"(cannot read "{}": {})", path.string(), error.what())};
  }
}

void Placements::place(Stored what, const Settings& redis, const Directive& block) {
  const Kind kind = kind_of(what);
  const std::string digest = digest_of_place(redis);
  // If any block uses the default Redis, only that Redis is recorded.
  if (checked_.contains(kind.name)) return;
  if (!block.inherited("redis_use")) wanted_[kind.name].clear();
  wanted_[kind.name][redis.name] = digest;
  if (block.inherited("redis_use")) return;
  checked_.insert(kind.name);

  // A data folder without a record predates this check, and can hold only the private server's data.
  std::map<std::string, std::string> before;
  if (!kind.key_start.empty()) before.emplace(private_name, "built-in");
  if (const auto known = saved().find(kind.name); known != saved().end()) before = known->second;
  const auto is_same = [&](const auto& one) {
    return one.second == digest || (one.first == redis.name && key_space_in(one.second) == key_space_in(digest));
  };
  if (std::ranges::any_of(before, is_same)) return;
  for (const auto& [name, place] : before) {
    const bool is_built_in = key_space_in(place) == "built-in";
    if (is_built_in && !kind.key_start.empty() && !append_only_files_contain(folder_, kind.key_start)) continue;
    if (name == redis.name) {
      block.fail(fmt::format(R"(the {0} are in another database, prefix or server than redis "{1}" now names. )"
                             R"(Say "redis_use {1};" to leave them behind)",
                             kind.name, name));
    }
    block.fail(fmt::format(R"(the {0} are in redis "{1}", and this block would now look for them in redis "{2}". )"
                           R"(Say "redis_use {1};" to keep them, or "redis_use {2};" to leave them behind)",
                           kind.name, name, redis.name));
  }
}

void Placements::save() const {
  if (wanted_.empty()) return;
  try {
    prepare_data_folder(folder_);
    // Kinds of data that this configuration does not use keep their recorded place.
    Record all = wanted_;
    Placements reader{folder_};
    all.insert(reader.saved().begin(), reader.saved().end());
    if (all == reader.saved()) return;
    write_private_file(folder_ / file_name, Json{{"format", format}, {"redis", all}}.dump(2) + '\n');
  } catch (const std::exception& error) {
    log(Level::warn, "cannot record which Redis holds the data: {}", error.what());
  }
}

}  // namespace sluice::redis
