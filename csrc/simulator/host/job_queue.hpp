// The jobs of one rank, run in order on a thread of its own.
#pragma once

#include <dpu_error.h>
#include <pthread.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>

namespace pimfast::simulator {

struct Job {
  std::function<dpu_error_t()> run;
  // Called instead if an earlier job has failed.
  std::function<void()> drop = [] {};
};

class JobQueue {
 public:
  explicit JobQueue(size_t capacity);
  ~JobQueue();

  // Blocks while the queue is full.
  void push(Job job);
  // Waits for the jobs pushed so far, and returns the error of the first that failed.
  dpu_error_t wait();
  dpu_error_t error();
  void clear_error();

  // Runs `work` beside the queue. Later jobs do not wait for it, but wait_for_detached does.
  void detach(std::function<dpu_error_t()> work);
  void wait_for_detached();

 private:
  void serve();
  void keep_first(dpu_error_t error);

  const size_t capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Job> jobs_;
  uint64_t n_pushed_ = 0, n_finished_ = 0, n_detached_ = 0;
  dpu_error_t error_ = DPU_OK;
  bool closing_ = false;
  pthread_t thread_;
};

}  // namespace pimfast::simulator
