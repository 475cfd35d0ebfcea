#include "features/admin/named_tokens.hpp"

#include <algorithm>

#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "features/admin/keys.hpp"
#include "sluice/base/crypto.hpp"
#include "sluice/base/json.hpp"
#include "sluice/base/unix_time.hpp"
#include "sluice/pipeline/exchange.hpp"
#include "sluice/pipeline/fields.hpp"

namespace sluice::features::admin {
namespace {

using Json = nlohmann::json;

constexpr std::string_view token_mark = "sla_";
constexpr std::size_t secret_bytes = 32;
constexpr std::size_t longest_name = 64;
constexpr Error no_token{404, "token_not_found", "no token has this name"};

std::string digest_of(std::string_view token) { return to_hex(sha256(token)); }

// A revocation must not be undone by a failover.
Task<std::optional<std::string>> change_tokens(Redis& redis, RedisWords arguments) {
  static const RedisScript script{
#include "features/admin/change_tokens.lua.inc"
  };
  const RedisWords keys{admin_key(redis, "tokens")};
  Durability durability{.adds_data = false};
  const RedisResult result = co_await redis.run_durably(script, keys, arguments, durability);
  if (!result.ok() || !durability.is_met) co_return std::nullopt;
  co_return std::string{result.value().text()};
}

Task<Verdict> list(Redis& redis, Json roles, AdminCall& call) {
  const Task<RedisResult> reading = send(redis, {"HVALS", admin_key(redis, "tokens")});
  const RedisResult stored = co_await reading;
  if (!stored.ok()) co_return call.exchange.fail(errors::redis_unavailable);
  std::map<std::string, Json> by_name;
  for (std::size_t i = 0; i < stored.value().size(); ++i) {
    const Json token = Json::parse(stored.value()[i].text());
    by_name.emplace(token.at("name"), token);
  }
  if (!call.parameters.empty()) {
    const auto found = by_name.find(std::string{call.parameters[0]});
    co_return found == by_name.end() ? call.exchange.fail(no_token) : call.exchange.respond_data(found->second);
  }
  Json tokens = Json::array();
  for (const auto& entry : by_name) tokens.push_back(entry.second);
  co_return call.exchange.respond_data({{"tokens", tokens}, {"roles", roles}});
}

Json read_new_token(const AdminCall& call, const std::vector<std::string_view>& roles) {
  const std::string_view name = call.parameters[0];
  if (name.size() > longest_name || !is_utf8(name) || trim(name) != name ||
      unsafe_in::header.find_in(name) != name.size())
    throw BadInput{"name must be text of at most 64 bytes, with no blank at either end"};
  if (name == main_token_name) throw BadInput{R"(name must not be "admin", which stands for the main token)"};
  const Json given = read_fields(call.exchange);
  const Fields fields{given};
  fields.refuse_all_but({"role"});
  const std::string role = fields.text("role", longest_name).value_or("");
  if (std::ranges::count(roles, role) == 0)
    throw BadInput{fmt::format("role must be one of {}", fmt::join(roles, ", "))};
  return {{"name", name}, {"role", role}, {"created_at", unix_time()}};
}

Task<Verdict> issue(Redis& redis, Json record, AdminCall& call) {
  const std::string token = std::string{token_mark} + to_hex(random_bytes(secret_bytes));
  const Task<std::optional<std::string>> changing =
      change_tokens(redis, {call.parameters[0], digest_of(token), json_text(record)});
  const std::optional<std::string> outcome = co_await changing;
  if (!outcome) co_return call.exchange.fail(errors::redis_unavailable);
  if (outcome == "exists") co_return call.exchange.fail({409, "token_exists", "name is taken by another token"});
  if (outcome == "full")
    co_return call.exchange.fail({409, "too_many_tokens", "there are 1,000 tokens; revoke some first"});
  record["token"] = token;
  co_return call.exchange.respond_data(record);
}

Task<Verdict> revoke(Redis& redis, AdminCall& call) {
  const Task<std::optional<std::string>> changing = change_tokens(redis, {call.parameters[0]});
  const std::optional<std::string> outcome = co_await changing;
  if (outcome != "done") co_return call.exchange.fail(outcome ? no_token : errors::redis_unavailable);
  co_return call.exchange.respond_data({{"revoked", call.parameters[0]}});
}

}  // namespace

Task<TokenLookup> find_named_token(Redis& redis, std::string_view token) {
  if (!token.starts_with(token_mark) || token.size() != token_mark.size() + 2 * secret_bytes) co_return TokenLookup{};
  const Task<RedisResult> reading = send(redis, {"HGET", admin_key(redis, "tokens"), digest_of(token)});
  const RedisResult stored = co_await reading;
  if (!stored.ok() || stored.value().text().empty()) co_return TokenLookup{stored.ok()};
  const Json record = Json::parse(stored.value().text());
  co_return TokenLookup{true, Caller{record.at("name"), record.at("role")}};
}

std::vector<AdminRoute> token_routes(PerWorker<Redis> redis, const std::vector<std::string_view>& roles) {
  const auto on_get = [redis, roles](AdminCall& call) { return list(call.exchange.local(redis), roles, call); };
  const auto on_post = [redis, roles](AdminCall& call) {
    return issue(call.exchange.local(redis), read_new_token(call, roles), call);
  };
  const auto on_delete = [redis](AdminCall& call) { return revoke(call.exchange.local(redis), call); };
  return {{"GET", "tokens", {"listTokens", "The named tokens, and the roles"}, on_get, false, true},
          {"GET", "tokens/{name}", {"readToken", "One token's role"}, on_get, false, true},
          {"POST",
           "tokens/{name}",
           {"issueToken",
            "Issue a token, which is shown only this once",
            {},
            {{"role", "string", "all, read, or a feature"}}},
           on_post},
          {"DELETE", "tokens/{name}", {"revokeToken", "Revoke a token"}, on_delete}};
}

}  // namespace sluice::features::admin
