#include "features/lua/timers.hpp"

#include "features/lua/native.hpp"

namespace sluice::features::lua {
namespace {

constexpr Phases timer_phases{Phase::init_worker, Phase::set,           Phase::rewrite, Phase::access,
                              Phase::content,     Phase::header_filter, Phase::log,     Phase::timer};

int add_timer(lua_State* state) {
  const Run& run = run_in(state, timer_phases);
  const Duration delay = milliseconds_at(state, 1);
  const bool repeats = lua_toboolean(state, 2) != 0;
  Timers& timers = run.vm().timers();
  if (timers.are_hurried() && delay.count() > 0) return give(state, nil, "process exiting");
  if (timers.pending_count() >= run.vm().program().most_pending_timers) {
    return give(state, nil, "too many pending timers");
  }
  timers.add(run, luaL_ref(state, LUA_REGISTRYINDEX), delay, repeats);
  return give(state, 1);
}

int count_timers(lua_State* state) {
  const Timers& timers = run_in(state, timer_phases).vm().timers();
  return give(state, timers.pending_count(), timers.running_count());
}

}  // namespace

Timers::Timers(Vm& vm)
    : vm_(vm), sweep_(vm.loop(), [this] { running_.remove_if([](const Task<>& task) { return !task.running(); }); }) {}

Timers::~Timers() = default;

void Timers::add(const Run& setter, int function, Duration delay, bool repeats) {
  const auto entry = pending_.emplace(pending_.end());
  entry->call = {function, setter.site.shared_from_this(), &setter.place()};
  if (repeats) entry->interval = delay;
  entry->timer.emplace(vm_.loop(), [this, entry] { fire(entry); });
  entry->timer->set(delay);
}

bool Timers::hurry() {
  if (std::exchange(are_hurried_, true)) return false;
  for (Entry& entry : pending_) {
    entry.interval.reset();
    entry.is_premature = true;
    entry.timer->set(Duration{0});
  }
  return true;
}

void Timers::fire(std::list<Entry>::iterator entry) {
  const Call call = entry->call;
  const bool is_premature = entry->is_premature;
  const bool is_last = !entry->interval;
  if (is_last) {
    pending_.erase(entry);
  } else {
    entry->timer->set(*entry->interval);
  }
  if (running_count_ < vm_.program().most_running_timers) {
    if (Task<> task = run(call, is_premature); task.running()) running_.push_back(std::move(task));
  } else if (complaints_.allows()) {
    log(Level::alert, "a timer of {} was dropped: {} lua_max_running_timers are not enough", *call.place,
        running_count_);
  }
  if (is_last) luaL_unref(vm_.state(), LUA_REGISTRYINDEX, call.function);
}

Task<> Timers::run(Call call, bool is_premature) {
  Context context{.vm = &vm_};
  Run script{context, *call.site, Phase::timer, *call.place};
  lua_rawgeti(script.stack(), LUA_REGISTRYINDEX, call.function);
  push(script.stack(), is_premature);
  ++running_count_;
  script.start(1);
  if (!script.is_over()) {
    co_await script.finish();
    sweep_.schedule();
  }
  --running_count_;
}

void open_timers(lua_State* state) { offer(state, {{"add_timer", add_timer}, {"count_timers", count_timers}}); }

}  // namespace sluice::features::lua
