#pragma once

#include <functional>
#include <list>
#include <map>
#include <vector>

#include "sluice/base/task_group.hpp"
#include "sluice/net/loop.hpp"

namespace sluice {

// Gathers the items that are added in one turn of the loop into one call for each group, in order. An item is sent
// even if the task that added it is cancelled.
template <class Group, class Item, class Answer>
class Batcher {
 public:
  // The function must return one answer for each item. If it throws, every caller gets the exception.
  using Send = std::function<Task<std::vector<Answer>>(const Group&, const std::vector<Item>&)>;

  Batcher(Loop& loop, std::size_t most_items, Send send)
      : most_items_(most_items), send_(std::move(send)), flush_(loop, [this] { flush(); }) {}

  void add(const Group& group, Item item, Pending<Answer>& answer) {
    std::list<Call>& calls = unsent_[group];
    if (calls.empty() || calls.back().items.size() == most_items_) calls.emplace_back().items.reserve(usual_size_);
    calls.back().items.push_back(std::move(item));
    calls.back().callers.emplace_back(answer);
    flush_.schedule();
  }

 private:
  struct Call {
    std::vector<Item> items;
    std::vector<Completion<Answer>> callers;
  };

  void flush() {
    for (auto& [group, calls] : std::exchange(unsent_, {})) {
      usual_size_ = calls.front().items.size();
      for (Call& call : calls) in_flight_.spawn(send_call(group, std::move(call)));
    }
  }

  Task<> send_call(Group group, Call call) {
    try {
      std::vector<Answer> answers = co_await send_(group, call.items);
      for (std::size_t i = 0; i < call.callers.size(); ++i) call.callers[i].complete(std::move(answers.at(i)));
    } catch (const std::exception&) {
      for (Completion<Answer>& caller : call.callers) caller.fail(std::current_exception());
    }
  }

  std::size_t most_items_;
  std::size_t usual_size_ = 1;  // The last batch's size is the guess at the next one's, which spares moving the items.
  Send send_;
  std::map<Group, std::list<Call>> unsent_;
  TaskGroup in_flight_;
  Deferred flush_;
};

}  // namespace sluice
