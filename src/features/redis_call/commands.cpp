#include "features/redis_call/commands.hpp"

#include "sluice/text.hpp"

namespace sluice::features::redis_call {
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

std::size_t check_command(const Directive& directive, const std::vector<Template>& words) {
  const auto fixed_word = [&](std::size_t at) {
    if (!words[at].constant())
      directive[at].fail('"' + directive[at].shown() + "\" decides what Redis does, so it cannot hold a variable");
    return lower_case(*words[at].constant());
  };
  const auto refuse = [&](std::string_view why) {
    directive.fail('"' + directive[0].shown() + "\" " + std::string{why} +
                   ", and requests share their connection to Redis");
  };
  const std::string name = fixed_word(0);
  if (name.empty() || name.find_first_of(" \t") != std::string::npos)
    directive[0].fail_expecting("a command's name, with each argument a word of its own");
  if (lists(blocking, name)) refuse("blocks");
  if (lists(stateful, name)) refuse("changes a connection's state");
  if (lists(running_code, name) && words.size() > 1) fixed_word(1);
  for (std::size_t at = 1; lists("xread xreadgroup", name) && at < words.size(); ++at) {
    const std::string option = fixed_word(at);
    if (option == "block") refuse("with BLOCK blocks");
    if (option == "streams") return at + 1;
    at += option == "group" ? 2 : option == "count" ? 1 : 0;
  }
  return lists(running_code, name) ? 3 : lists(with_key_second, name) ? 2 : 1;
}

}  // namespace sluice::features::redis_call
