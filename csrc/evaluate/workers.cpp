#include "evaluate/workers.hpp"

#include <algorithm>
#include <exception>
#include <future>
#include <system_error>
#include <utility>
#include <vector>

namespace pimfast::evaluate {
namespace {

constexpr std::chrono::milliseconds kPollInterval{50};

struct Abandoned {};

}  // namespace

Tasks::Tasks(std::size_t n_tasks, std::function<void()> poll)
    : n_tasks_(n_tasks), poll_(std::move(poll)) {}

void Tasks::run(std::size_t n_threads, const std::function<void()>& work) {
  std::exception_ptr failure;
  const auto guarded = [&](const auto& action) {
    try {
      action();
    } catch (...) {
      if (!failed_.exchange(true)) failure = std::current_exception();
    }
  };
  std::vector<std::future<void>> helpers;
  try {
    while (helpers.size() + 1 < std::min(n_threads, n_tasks_)) {
      helpers.push_back(std::async(std::launch::async, guarded, std::cref(work)));
    }
  } catch (const std::system_error&) {
    // The system has no more threads to give; those that started share the tasks.
  }
  guarded(work);
  for (const auto& helper : helpers) {
    while (helper.wait_for(kPollInterval) != std::future_status::ready) {
      guarded([&] { checkpoint(); });
    }
  }
  if (failure) std::rethrow_exception(failure);
}

std::optional<std::size_t> Tasks::take() {
  checkpoint();
  const std::size_t task = next_task_++;
  return task < n_tasks_ ? std::optional(task) : std::nullopt;
}

void Tasks::checkpoint() {
  if (failed_) throw Abandoned{};
  if (!poll_ || std::this_thread::get_id() != caller_) return;
  if (const auto now = std::chrono::steady_clock::now(); now - last_poll_ >= kPollInterval) {
    last_poll_ = now;
    poll_();
  }
}

}  // namespace pimfast::evaluate
