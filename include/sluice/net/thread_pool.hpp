#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <type_traits>

#include "sluice/net/loop.hpp"

// A few threads that the whole process shares for work that may wait for a disk.
namespace sluice {

// Runs the job on a pool thread, and does not wait for it.
void post_to_thread_pool(std::function<void()> job);

// Runs the job on a pool thread, and resumes on the loop's thread. Cancelling the task does not stop a job that has
// begun, so the job must own everything that it touches.
Task<> run_in_thread_pool(Loop& loop, std::function<void()> job);

// Runs a job on a pool thread, and returns the job's value.
template <class Job>
Task<std::invoke_result_t<Job>> run_blocking(Loop& loop, Job job) {
  struct Shared {
    Job job;
    std::optional<std::invoke_result_t<Job>> result;
  };
  const auto shared = std::make_shared<Shared>(Shared{std::move(job)});
  const Task<> done = run_in_thread_pool(loop, [shared] { shared->result.emplace(shared->job()); });
  co_await done;
  co_return std::move(*shared->result);
}

}  // namespace sluice
