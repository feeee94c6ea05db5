// Sharing numbered tasks among threads. They start anew for each job, which makes a fork harmless.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <optional>
#include <thread>

namespace pimfast::evaluate {

class Tasks {
 public:
  // `poll` is called about 20 times a second, on the calling thread only. It may throw to end
  // the job.
  Tasks(std::size_t n_tasks, std::function<void()> poll);

  // Calls `work` on each of at most `n_threads` threads, and rethrows the first exception.
  void run(std::size_t n_threads, const std::function<void()>& work);

  // For `work`: the number of a task that no thread has taken yet.
  std::optional<std::size_t> take();
  // For `work`, within a long task: throws if the job has been ended.
  void checkpoint();

 private:
  const std::size_t n_tasks_;
  const std::function<void()> poll_;
  const std::thread::id caller_ = std::this_thread::get_id();
  std::chrono::steady_clock::time_point last_poll_ = std::chrono::steady_clock::now();
  std::atomic<std::size_t> next_task_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace pimfast::evaluate
