#pragma once

#include <deque>
#include <string>

#include "pipeline/virtual_hosts.hpp"
#include "sluice/base/task_group.hpp"
#include "sluice/pipeline/exchange.hpp"

namespace sluice {

// A client with no socket. A test decides what it sends, and when it reads.
class FakeStream final : public ClientStream {
 public:
  Task<BodyPiece> read_body() override;
  Task<bool> write(Piece piece) override;
  void copy_pending_output() override { pending_ = copy_ = std::string{pending_}; }

  // Lets writes end, and ends one that is waiting. `is_there` says whether they succeed.
  void start_reading(bool is_there = true);

  std::deque<BodyPiece> to_send;  // A read waits for ever once this is empty.
  bool is_reading = true;
  std::string received;
  int writes = 0;
  bool has_ended = false;

 private:
  bool is_there_ = true;
  std::string_view pending_;
  std::string copy_;
  Completion<bool> resume_;
};

// A request on a route that the test fills in, with no configuration behind it.
struct FakeRequest final : Worker {
  FakeRequest();

  Loop& loop() override { return own_loop; }
  bool draining() const override { return false; }
  void spawn(Task<> task) override { spawned.spawn(std::move(task)); }
  std::size_t spawned_tasks() const override { return spawned.size(); }
  const std::shared_ptr<void>& object(std::size_t /*slot*/) override {
    throw std::logic_error{"there is no such object"};
  }

  // Turns the loop until the task has ended, and gives its result.
  template <class T>
  T finish(const Task<T>& task) {
    while (task.running()) own_loop.poll();
    return task.result();
  }

  Loop own_loop;
  VirtualServer server;
  Route& route = server.route;
  std::shared_ptr<TempFolder> folder;
  ConnectionInfo connection;
  FakeStream stream;
  TaskGroup spawned;
  Exchange exchange{stream};
};

}  // namespace sluice
