#include "kernel/replay.hpp"

#include <algorithm>

#include "log_format.h"

namespace pimfast::kernel {
namespace {

struct OutOfStep {};
struct Refused {};

class Replay {
 public:
  Replay(const std::vector<Block>& blocks, const CoreDescription& core, LogReader& log)
      : blocks_(blocks), core_(core), copy_bytes_(core.copy_bytes), log_(log) {
    result_.block_runs.resize(blocks.size());
  }

  Replayed run() {
    try {
      while (true) run_call();
    } catch (const EndOfLog&) {
      result_.complete = frames_.empty();
    } catch (const OutOfStep&) {
      result_.complete = false;
    } catch (const Refused&) {
      result_.refused = {frames_.back().block, frames_.back().step};
    }
    result_.schedule = core_.finish();
    return result_;
  }

 private:
  struct Frame {
    std::size_t first_value;
    std::uint32_t block;
    std::size_t step = 0;
    bool calling = false;  // The step is a call, and a callee has returned to it.
  };

  void run_call() {
    const std::uint64_t mode = log_.take();
    if ((mode != PIMFAST_REHEARSE && mode != PIMFAST_MEASURE) || !entry_follows())
      throw OutOfStep{};
    counted_ = mode == PIMFAST_MEASURE;
    result_.calls += counted_;
    core_.begin_call(!counted_);
    enter({});
    while (!frames_.empty()) run_block();
  }

  // Runs the innermost frame to the end of its block, or until it calls or returns.
  void run_block() {
    Frame& frame = frames_.back();
    Cycle* const values = &values_[frame.first_value];
    for (const auto& steps = blocks_[frame.block].steps; frame.step < steps.size(); ++frame.step) {
      const Step& step = steps[frame.step];
      Cycle ready = 0;
      for (const auto operand : step.operands) ready = std::max(ready, values[operand]);
      switch (step.action) {
        case Action::kCompute:
          values[step.result] = compute(step, ready);
          break;
        case Action::kLoad:
          values[step.result] = core_.load(log_.take(), step.amount, ready);
          break;
        case Action::kStore:
          core_.store(log_.take(), step.amount, ready);
          break;
        case Action::kCopy:
        case Action::kFill:
          move_bytes(step.action == Action::kCopy, ready);
          break;
        case Action::kCall:
        case Action::kLibraryCall:
          if (entry_follows()) return enter(step.operands);
          if (step.action == Action::kLibraryCall) {
            values[step.result] = compute(step, ready);
          } else if (!frame.calling) {
            throw Refused{};  // A function pointer led into a library.
          }
          frame.calling = false;
          if (log_.peek() == PIMFAST_RETURNED) log_.take();
          break;
        case Action::kReturn:
          return leave(ready);
        case Action::kRefuse:
          throw Refused{};
      }
    }
    branch(frame, values);
  }

  Cycle compute(const Step& step, Cycle ready) {
    Cycle end = ready;
    for (std::uint32_t i = 0; i < step.amount; ++i) end = core_.compute(step.type, ready);
    return end;
  }

  bool entry_follows() {
    const std::uint64_t word = log_.peek();
    return word < blocks_.size() && blocks_[word].frame_size;
  }

  std::uint32_t take_block() {
    const std::uint64_t word = log_.take();
    if (word >= blocks_.size()) throw OutOfStep{};
    result_.block_runs[word] += counted_;
    return static_cast<std::uint32_t>(word);
  }

  void enter(const std::vector<std::uint32_t>& arguments) {
    const Frame callee{values_.size(), take_block()};
    const Block& entry = blocks_[callee.block];
    values_.resize(values_.size() + entry.frame_size);
    for (std::size_t i = 0; i < std::min<std::size_t>(arguments.size(), entry.n_parameters); ++i) {
      values_[callee.first_value + 1 + i] = values_[frames_.back().first_value + arguments[i]];
    }
    frames_.push_back(callee);
  }

  void leave(Cycle returned) {
    values_.resize(frames_.back().first_value);
    frames_.pop_back();
    if (frames_.empty()) return;
    Frame& caller = frames_.back();
    caller.calling = true;
    values_[caller.first_value + blocks_[caller.block].steps[caller.step].result] = returned;
  }

  void branch(Frame& frame, Cycle* values) {
    const std::uint32_t next = take_block();
    const Block& block = blocks_[next];
    if (function_of_[next] != function_of_[frame.block] || block.frame_size) throw OutOfStep{};
    if (const auto phis = block.phis.find(frame.block); phis != block.phis.end()) {
      // All phis read before any writes: one may take another's old value.
      incoming_.clear();
      for (const auto& [phi, source] : phis->second) incoming_.push_back(values[source]);
      for (std::size_t i = 0; i < incoming_.size(); ++i)
        values[phis->second[i].first] = incoming_[i];
    }
    frame.block = next;
    frame.step = 0;
  }

  void move_bytes(bool has_source, Cycle ready) {
    const std::uint64_t destination = log_.take();
    const std::uint64_t source = has_source ? log_.take() : 0;
    const std::uint64_t length = log_.take();
    const bool backwards = has_source && destination - source < length;
    for (std::uint64_t done = 0; done < length; done += copy_bytes_) {
      const auto bytes = static_cast<std::uint32_t>(std::min(copy_bytes_, length - done));
      const std::uint64_t offset = backwards ? length - done - bytes : done;
      const Cycle loaded = has_source ? core_.load(source + offset, bytes, ready) : ready;
      core_.store(destination + offset, bytes, loaded);
    }
  }

  // A function's blocks are consecutive, and begin with its entry.
  static std::vector<std::size_t> number_functions(const std::vector<Block>& blocks) {
    std::vector<std::size_t> numbers;
    std::size_t number = 0;
    for (const Block& block : blocks) numbers.push_back(number += block.frame_size > 0);
    return numbers;
  }

  const std::vector<Block>& blocks_;
  const std::vector<std::size_t> function_of_ = number_functions(blocks_);
  Core core_;
  std::uint64_t copy_bytes_;
  LogReader& log_;
  std::vector<Frame> frames_;
  std::vector<Cycle> values_;  // When each value of each frame is ready.
  std::vector<Cycle> incoming_;
  bool counted_ = false;
  Replayed result_;
};

}  // namespace

Replayed replay(const std::vector<Block>& blocks, const CoreDescription& core, LogReader& log) {
  return Replay(blocks, core, log).run();
}

}  // namespace pimfast::kernel
