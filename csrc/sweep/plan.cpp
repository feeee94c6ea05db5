#include "sweep/plan.hpp"

#include <algorithm>
#include <stdexcept>

#include "evaluate/interpreter.hpp"

namespace pimfast::sweep {
namespace {

void require(bool holds, const char* fault) {
  if (!holds) throw std::invalid_argument(fault);
}

void verify_table(const Plan& plan, const Table& table, std::size_t level) {
  require(table.strides.size() == plan.stages.size() && table.strides[plan.lane_loop] <= 1,
          "a table has the wrong strides");
  std::size_t last = 0;
  for (std::size_t loop = 0; loop < plan.stages.size(); ++loop) {
    require(loop <= level || table.strides[loop] == 0, "a table is read before its loop");
    last += table.strides[loop] * (plan.stages[loop].length - 1);
  }
  require(last < table.values.size(), "a table is too short");
}

}  // namespace

std::size_t Plan::n_steps(std::size_t loop) const {
  const std::size_t step = loop == lane_loop ? evaluate::kBlockLanes : 1;
  return (stages[loop].length + step - 1) / step;
}

std::size_t Plan::n_blocks() const {
  std::size_t product = 1;
  for (std::size_t loop = 0; loop < stages.size(); ++loop) product *= n_steps(loop);
  return product;
}

void verify(const Plan& plan) {
  require(plan.lane_loop < plan.stages.size() && plan.n_blocks() > 0, "the grid is empty");
  std::vector<bool> written(plan.n_slots);
  const auto write = [&](Slot slot) {
    require(slot < plan.n_slots, "no such slot");
    written[slot] = true;
  };
  const auto read = [&](Slot slot) {
    require(slot < plan.n_slots && written[slot], "a slot is read before it is written");
  };
  for (std::size_t level = 0; level < plan.stages.size(); ++level) {
    const Stage& stage = plan.stages[level];
    std::ranges::for_each(stage.counters, write);
    for (const Table& table : stage.tables) {
      verify_table(plan, table, level);
      write(table.slot);
    }
    if (stage.schedule == nullptr) continue;
    require(stage.inputs.size() == stage.schedule->program.n_inputs &&
                stage.outputs.size() == stage.schedule->program.outputs.size(),
            "a stage does not match its program");
    std::ranges::for_each(stage.inputs, read);
    std::ranges::for_each(stage.outputs, write);
  }
  for (const Variant& variant : plan.variants) {
    read(variant.first);
    read(variant.second);
  }
  for (const auto& [strides, lane_offsets] : {plan.points, plan.cells}) {
    require(strides.size() == plan.stages.size() &&
                (lane_offsets.empty() || lane_offsets.size() == plan.stages[plan.lane_loop].length),
            "a numbering does not match the loops");
  }
}

}  // namespace pimfast::sweep
