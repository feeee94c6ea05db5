#include "job_queue.hpp"

#include <system_error>
#include <thread>

namespace pimfast::simulator {
namespace {

thread_local bool is_detached = false;

}  // namespace

// The stack gets no guard page. That would lie right behind the application's next large buffer,
// and programs that work on hardware do read a little past theirs.
JobQueue::JobQueue(size_t capacity) : capacity_(capacity) {
  const auto start = [](void* queue) -> void* {
    static_cast<JobQueue*>(queue)->serve();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setguardsize(&attributes, 0);
  const int error = pthread_create(&thread_, &attributes, start, this);
  pthread_attr_destroy(&attributes);
  if (error) throw std::system_error(error, std::generic_category(), "no thread for a rank");
}

JobQueue::~JobQueue() {
  wait();
  wait_for_detached();
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    changed_.notify_all();
  }
  pthread_join(thread_, nullptr);
}

void JobQueue::push(Job job) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return jobs_.size() < capacity_; });
  jobs_.push_back(std::move(job));
  ++n_pushed_;
  changed_.notify_all();
}

dpu_error_t JobQueue::wait() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this, last = n_pushed_] { return n_finished_ >= last; });
  return error_;
}

dpu_error_t JobQueue::error() {
  const std::lock_guard lock(mutex_);
  return error_;
}

void JobQueue::clear_error() {
  const std::lock_guard lock(mutex_);
  error_ = DPU_OK;
}

void JobQueue::detach(std::function<dpu_error_t()> work) {
  const std::lock_guard lock(mutex_);
  ++n_detached_;
  std::thread([this, work = std::move(work)] {
    is_detached = true;
    const dpu_error_t error = work();
    const std::lock_guard lock(mutex_);
    keep_first(error);
    --n_detached_;
    changed_.notify_all();
  }).detach();
}

void JobQueue::wait_for_detached() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return is_detached || n_detached_ == 0; });
}

void JobQueue::keep_first(dpu_error_t error) {
  if (error && !error_) error_ = static_cast<dpu_error_t>(DPU_ERR_ASYNC_JOBS | error);
}

void JobQueue::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || !jobs_.empty(); });
    if (jobs_.empty()) return;
    const Job job = std::move(jobs_.front());
    jobs_.pop_front();
    const bool failed_before = error_ != DPU_OK;
    lock.unlock();
    dpu_error_t error = DPU_OK;
    if (failed_before) {
      job.drop();
    } else {
      error = job.run();
    }
    lock.lock();
    keep_first(error);
    ++n_finished_;
    changed_.notify_all();
  }
}

}  // namespace pimfast::simulator
