#include "redis/placements.hpp"

#include <nlohmann/json.hpp>

#include "redis/append_only_files.hpp"
#include "sluice/crypto.hpp"
#include "sluice/data_folder.hpp"
#include "sluice/files.hpp"
#include "sluice/log.hpp"
#include "sluice/text.hpp"

namespace sluice::redis {
namespace {

using Json = nlohmann::json;

constexpr const char* file_name = "placements.json";
constexpr int format = 1;

struct Kind {
  std::string name;
  std::string_view key_start;  // empty if its keys may have any name
};

Kind kind_of(Stored what) {
  if (what == Stored::links) return {"links", "sluice:link:1:"};
  return what == Stored::sales ? Kind{"sales", "sluice:sale:1:"} : Kind{"keys", ""};
}

// So that a block can be renamed.
std::string digest_of_place(const Settings& redis) {
  std::string place = fmt::format("{} {} {}", redis.master, redis.login.database, redis.prefix);
  for (const Address& address : redis.addresses) place += ' ' + address.shown;
  return to_hex(sha256(place)).substr(0, 16);
}

}  // namespace

const Placements::Record& Placements::saved() {
  if (saved_) return *saved_;
  const std::filesystem::path path = folder_ / file_name;
  std::error_code another_user_owns_it;
  if (!std::filesystem::exists(path, another_user_owns_it)) return saved_.emplace();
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
  wanted_[kind.name][redis.name] = digest;
  if (block.inherited("redis_use") || !checked_.insert(kind.name).second) return;

  // A folder from before there was a record can hold only the private server's data.
  std::map<std::string, std::string> before;
  if (!kind.key_start.empty()) before.emplace(private_name, "");
  if (const auto known = saved().find(kind.name); known != saved().end()) before = known->second;
  if (std::ranges::any_of(before, [&](const auto& one) { return one.first == redis.name || one.second == digest; })) {
    return;
  }
  for (const auto& [name, place] : before) {
    if (name == private_name && !kind.key_start.empty() && !append_only_files_mention(folder_, kind.key_start))
      continue;
    block.fail(fmt::format(R"(the {0} are in redis "{1}", and this block would now look for them in redis "{2}". )"
                           R"(Say "redis_use {1};" to keep them, or "redis_use {2};" to leave them behind)",
                           kind.name, name, redis.name));
  }
}

void Placements::save() const {
  if (wanted_.empty()) return;
  try {
    prepare_data_folder(folder_);
    // A kind that this configuration does not use is still where it was.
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
