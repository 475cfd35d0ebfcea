#include "sluice/redis/user_commands.hpp"

#include "sluice/base/text.hpp"

namespace sluice {
namespace {

constexpr std::string_view blocking =
    "blpop brpop brpoplpush blmove blmpop bzpopmin bzpopmax bzmpop wait waitaof debug failover shutdown save";
constexpr std::string_view stateful =
    "multi exec discard watch unwatch select auth hello reset quit client readonly readwrite asking script monitor "
    "sync psync replconf subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe";
constexpr std::string_view running_code = "eval eval_ro evalsha evalsha_ro fcall fcall_ro";
constexpr std::string_view with_key_second =
    "zunion zinter zdiff zintercard sintercard lmpop zmpop bitop object memory xinfo xgroup";

bool lists(std::string_view names, std::string_view name) {
  while (!names.empty()) {
    if (take_until(names, ' ') == name) return true;
  }
  return false;
}

}  // namespace

UserCommand UserCommand::examine(std::size_t word_count, const std::function<std::string_view(std::size_t)>& word_at) {
  const std::string name = lower_case(word_at(0));
  if (name.empty() || name.find_first_of(" \t") != std::string::npos)
    return {"is not a command's name; make each argument a word of its own"};
  if (lists(blocking, name)) return {"blocks, and requests share their connection to Redis"};
  if (lists(stateful, name)) return {"changes a connection's state, and requests share their connection to Redis"};
  if (lists(running_code, name) && word_count > 1) word_at(1);
  for (std::size_t at = 1; lists("xread xreadgroup", name) && at < word_count; ++at) {
    const std::string option = lower_case(word_at(at));
    if (option == "block") return {"with BLOCK blocks, and requests share their connection to Redis"};
    if (option == "streams") return {.key_at = at + 1};
    at += option == "group" ? 2 : option == "count" ? 1 : 0;
  }
  return {.key_at = lists(running_code, name) ? 3U : lists(with_key_second, name) ? 2U : 1U};
}

}  // namespace sluice
