#include "sweep/pruning.hpp"

#include <algorithm>
#include <optional>
#include <stdexcept>
#include <tuple>

#include "evaluate/interpreter.hpp"
#include "evaluate/workers.hpp"
#include "sweep/blame.hpp"
#include "sweep/bounds.hpp"
#include "sweep/least.hpp"

namespace pimfast::sweep {
namespace {

using evaluate::kBlockLanes;

// What may be spent in vain: so many bounds, which take far less time than planning a walk, and
// this share of that walk.
constexpr double kFreeBounds = 1500, kShareAtRisk = 0.04;
constexpr std::size_t kMostBoxes = 1 << 18;
constexpr std::int64_t kBoxesPerCheckpoint = 16;

struct Side {
  std::int64_t first, end;
  Interval values;

  std::int64_t length() const { return end - first; }
};

struct Box {
  std::vector<Side> sides;
  // No point of the box is better than this, and none has a lower number.
  Candidate best = {};
  std::int64_t first_cell = 0;
  bool has_several_cells = false;
  std::size_t axis_to_split = 0;

  std::int64_t n_points() const {
    std::int64_t product = 1;
    for (const Side& side : sides) product *= side.length();
    return product;
  }
};

bool comes_later(const Box& a, const Box& b) {
  return std::tie(a.first_cell, a.best.first, a.best.second, a.best.point) >
         std::tie(b.first_cell, b.best.first, b.best.second, b.best.point);
}

class Pruner {
 public:
  Pruner(const evaluate::Schedule& schedule, const std::vector<GridAxis>& axes,
         Reduction& reduction, const PruningOptions& options)
      : axes_(axes),
        reduction_(reduction),
        options_(options),
        n_objectives_(schedule.program.outputs.size()),
        tasks_(1, options.poll),
        bounds_(schedule.program, [this] { tasks_.checkpoint(); }),
        blame_(schedule.program, bounds_),
        interpreter_(schedule, options.kernels, [this] { tasks_.checkpoint(); }),
        point_strides_(axes.size(), 1) {
    for (std::size_t n = axes.size(); n-- > 1;) {
      point_strides_[n - 1] = point_strides_[n] * axes[n].length;
    }
  }

  Pruned run() {
    Box whole;
    for (const GridAxis& axis : axes_) whole.sides.push_back(side_of(axis, 0, axis.length));
    walk_cost_ = static_cast<double>(whole.n_points()) * options_.walk_cost;
    allowance_ = kFreeBounds * options_.bound_cost + kShareAtRisk * walk_cost_;
    first_allowance_ = allowance_;
    if (assess(whole)) waiting_.push_back(std::move(whole));
    while (!waiting_.empty() && (spent() < allowance_ || is_worth_more())) {
      std::ranges::pop_heap(waiting_, comes_later);
      Box box = std::move(waiting_.back());
      waiting_.pop_back();
      dive(std::move(box));
      if (waiting_.size() > kMostBoxes && drop_beaten() > kMostBoxes / 2) break;
    }
    result_.remaining = remaining();
    result_.kept = reduction_.finish();
    return std::move(result_);
  }

 private:
  double spent() const {
    return static_cast<double>(result_.n_boxes) * options_.bound_cost +
           static_cast<double>(result_.n_points) + scanned_;
  }

  // Going on is safe if little is left. Else it may spend half of what it has saved the walk.
  bool is_worth_more() {
    double around = options_.walk_cost, within = 0;
    for (const auto& [first, end] : remaining()) around *= static_cast<double>(end - first);
    for (const Box& box : waiting_) within += static_cast<double>(box.n_points());
    const double leaf_points = static_cast<double>(options_.leaf_points);
    const double at_worst = within * (1 + 4 * options_.bound_cost / leaf_points);
    allowance_ = at_worst <= around ? kInfinity : first_allowance_ + (walk_cost_ - around) / 2;
    return !waiting_.empty() && allowance_ > 1.1 * spent();
  }

  // Returns how many boxes still wait.
  std::size_t drop_beaten() {
    std::erase_if(waiting_, [&](const Box& box) { return !may_matter(box); });
    std::ranges::make_heap(waiting_, comes_later);
    return waiting_.size();
  }

  // Returns the box around all that wait.
  std::vector<std::pair<std::int64_t, std::int64_t>> remaining() {
    drop_beaten();
    std::vector<std::pair<std::int64_t, std::int64_t>> around;
    for (std::size_t n = 0; n < axes_.size() && !waiting_.empty(); ++n) {
      auto& [first, end] = around.emplace_back(axes_[n].length, 0);
      for (const Box& box : waiting_) {
        first = std::min(first, box.sides[n].first), end = std::max(end, box.sides[n].end);
      }
    }
    return around;
  }

  // Follows the better half down to a leaf, since only a point that was found can rule out boxes.
  void dive(Box box) {
    while (may_matter(box)) {
      if (box.n_points() <= options_.leaf_points) return evaluate(box);
      Box other = box;
      const Side side = box.sides[box.axis_to_split];
      const GridAxis& axis = axes_[box.axis_to_split];
      const std::int64_t middle = side.first + side.length() / 2;
      other.sides[box.axis_to_split] = side_of(axis, middle, side.end);
      box.sides[box.axis_to_split] = side_of(axis, side.first, middle);
      const bool box_matters = assess(box), other_matters = assess(other);
      if (!box_matters && !other_matters) return;
      if (!box_matters || (other_matters && comes_later(box, other))) std::swap(box, other);
      if (box_matters && other_matters) {
        waiting_.push_back(std::move(other));
        std::ranges::push_heap(waiting_, comes_later);
      }
    }
  }

  Side side_of(const GridAxis& axis, std::int64_t first, std::int64_t end) {
    Interval values = hull(point(value_at(axis, first)), point(value_at(axis, end - 1)));
    if (!axis.values.empty()) {
      for (std::int64_t at = first; at < end; ++at) values = hull(values, point(axis.values[at]));
      scanned_ += static_cast<double>(end - first) * options_.bound_cost / 500;
    }
    return {first, end, values};
  }

  static double value_at(const GridAxis& axis, std::int64_t position) {
    return axis.values.empty() ? static_cast<double>(axis.start + axis.step * position)
                               : axis.values[position];
  }

  bool may_matter(const Box& box) {
    return box.has_several_cells || reduction_.may_take(box.best, box.first_cell);
  }

  // Bounds a box, and returns whether it may matter.
  bool assess(Box& box) {
    if (++result_.n_boxes % kBoxesPerCheckpoint == 0) tasks_.checkpoint();
    box.best.point = box.first_cell = 0;
    std::optional<std::size_t> cell_axis;
    for (std::size_t n = axes_.size(); n-- > 0;) {
      const Side& side = box.sides[n];
      if (axes_[n].input >= 0) bounds_.input(axes_[n].input) = side.values;
      if (axes_[n].cell_stride != 0 && side.length() > 1) cell_axis = n;
      box.best.point += side.first * point_strides_[n];
      box.first_cell += side.first * axes_[n].cell_stride;
    }
    bounds_.run();
    box.best.first = bounds_.output(0).low;
    box.best.second = bounds_.output(n_objectives_ - 1).low;
    box.has_several_cells = cell_axis.has_value();
    if (box.best.first == kInfinity || box.best.second == kInfinity || !may_matter(box))
      return false;
    if (box.n_points() > options_.leaf_points) {
      box.axis_to_split = cell_axis ? *cell_axis : most_to_blame(box);
    }
    return true;
  }

  // Where no axis changes anything, all points tie, and the first axis parts the earliest off.
  std::size_t most_to_blame(const Box& box) {
    const std::span<const double> shares = blame_.of_inputs();
    std::size_t chosen = 0;
    std::pair<double, std::int64_t> most{-kInfinity, 0};
    for (std::size_t n = 0; n < axes_.size(); ++n) {
      const std::int64_t length = box.sides[n].length();
      const double share = axes_[n].input >= 0 ? shares[axes_[n].input] : -1;
      if (const std::pair claim{share, share >= 0 ? length : 0}; length > 1 && claim > most) {
        most = claim, chosen = n;
      }
    }
    return chosen;
  }

  void evaluate(const Box& box) {
    const auto n_lanes = static_cast<std::size_t>(box.n_points());
    result_.n_points += box.n_points();
    std::int64_t points[kBlockLanes] = {}, cells[kBlockLanes] = {};
    std::size_t repeats = n_lanes;
    for (std::size_t n = 0; n < axes_.size(); ++n) {
      const GridAxis& axis = axes_[n];
      const Side& side = box.sides[n];
      double* values = axis.input >= 0 ? interpreter_.input_space(axis.input) : unused_.lanes;
      if (axis.input >= 0) interpreter_.set_input(axis.input, {values, side.length() == 1});
      values[0] = side.values.low;
      if (side.length() == 1) continue;
      repeats /= static_cast<std::size_t>(side.length());
      for (std::size_t lane = 0; lane < n_lanes;) {
        for (std::int64_t step = 0; step < side.length(); ++step) {
          for (const std::size_t end = lane + repeats; lane < end; ++lane) {
            values[lane] = value_at(axis, side.first + step);
            points[lane] += step * point_strides_[n], cells[lane] += step * axis.cell_stride;
          }
        }
      }
    }
    interpreter_.run(n_lanes);
    const auto objective = [&](std::size_t number) {
      const evaluate::Lanes lanes = interpreter_.output(number);
      return Value{lanes, least_(lanes.data, lanes.uniform ? 1 : n_lanes)};
    };
    reduction_.add({n_lanes,
                    objective(0),
                    objective(n_objectives_ - 1),
                    {box.best.point, 0, points},
                    {box.first_cell, 0, box.has_several_cells ? cells : nullptr}});
    reduction_.settle();
  }

  const std::vector<GridAxis>& axes_;
  Reduction& reduction_;
  const PruningOptions& options_;
  const std::size_t n_objectives_;
  const Least least_ = least_for(options_.kernels);
  evaluate::Tasks tasks_;
  Bounds bounds_;
  Blame blame_;
  evaluate::Interpreter interpreter_;
  evaluate::Block unused_;
  std::vector<std::int64_t> point_strides_;
  std::vector<Box> waiting_;  // A heap.
  double walk_cost_ = 0, first_allowance_ = 0, allowance_ = 0, scanned_ = 0;
  Pruned result_;
};

}  // namespace

Pruned prune(const evaluate::Schedule& schedule, const std::vector<GridAxis>& axes,
             Reduction& reduction, const PruningOptions& options) {
  std::vector<bool> is_given(schedule.program.n_inputs);
  bool fits = options.leaf_points >= 1 && options.leaf_points <= std::int64_t{kBlockLanes};
  for (const GridAxis& axis : axes) {
    if (axis.input >= 0) is_given.at(axis.input) = true;
    fits &= axis.length > 0 && (axis.values.empty() || std::ssize(axis.values) == axis.length);
  }
  if (!fits || std::ranges::count(is_given, false) > 0) {
    throw std::invalid_argument("the grid does not match its program");
  }
  return Pruner(schedule, axes, reduction, options).run();
}

}  // namespace pimfast::sweep
