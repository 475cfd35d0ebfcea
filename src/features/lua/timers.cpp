#include "features/lua/timers.hpp"

#include "features/lua/binding.hpp"

namespace sluice::features::lua {

void Timers::add(const ScriptRun& creator, int function, Duration delay, bool repeats) {
  const auto entry = pending_.emplace(pending_.end());
  static const std::string label_of_old_script = "a script of an earlier configuration";
  const bool is_old = creator.context.config && creator.context.config != &vm_.config();
  entry->callback = {function, is_old ? vm_.config().http_location : creator.location.shared_from_this(),
                     is_old ? &label_of_old_script : &creator.label()};
  if (repeats) entry->interval = delay;
  entry->timer.emplace(vm_.loop(), [this, entry] { fire(entry); });
  entry->timer->set(delay);
}

bool Timers::expire_prematurely() {
  if (std::exchange(is_exiting_, true)) return false;
  for (Entry& entry : pending_) {
    entry.interval.reset();
    entry.is_premature = true;
    entry.timer->set(Duration{0});
  }
  return true;
}

void Timers::fire(std::list<Entry>::iterator entry) {
  const Callback callback = entry->callback;
  const bool is_premature = entry->is_premature;
  const bool is_last = !entry->interval;
  if (is_last) {
    pending_.erase(entry);
  } else {
    entry->timer->set(*entry->interval);
  }
  if (running_count_ < vm_.config().max_running_timers) {
    running_.spawn(run(callback, is_premature));
  } else if (log_throttle_.allows()) {
    log(Level::alert, "a timer of {} was dropped: {} lua_max_running_timers are not enough", *callback.label,
        running_count_);
  }
  if (is_last) luaL_unref(vm_.state(), LUA_REGISTRYINDEX, callback.function);
}

Task<> Timers::run(Callback callback, bool is_premature) {
  RequestContext context{.vm = &vm_};
  ScriptRun script{context, *callback.location, Phase::timer, *callback.label};
  lua_rawgeti(script.stack(), LUA_REGISTRYINDEX, callback.function);
  push(script.stack(), is_premature);
  ++running_count_;
  script.start(1);
  if (!script.is_over()) co_await script.finish();
  --running_count_;
}

}  // namespace sluice::features::lua
