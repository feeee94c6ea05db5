#include "learn/outer.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

#include "learn/constants.hpp"

namespace pimfast::learn {
namespace {

constexpr int rounding_cost = 3;
constexpr int clamp_cost = 3;
// Where no more divisors than this are possible, all are tried; otherwise only round ones.
constexpr double few_divisors = 8;

}  // namespace

double common_stride(Values values) {
  std::int64_t stride = 0;
  for (const double value : values) {
    stride = std::gcd(stride, static_cast<std::int64_t>(value - values[0]));
  }
  return static_cast<double>(stride);
}

double OuterSolver::Shape::operator()(double x) const {
  if (rounding == Rounding::up) x = quotient_up(x + shift, divisor);
  if (rounding == Rounding::down) x = quotient_down(x + shift, divisor);
  return scale * x + offset;
}

int OuterSolver::Shape::cost() const {
  if (rounding == Rounding::none) return scale_cost(scale) + offset_cost(offset);
  const double factor = remainder_of(scale, divisor) == 0 ? scale / divisor : scale;
  return rounding_cost + constant_cost(divisor) + offset_cost(shift) + scale_cost(factor) +
         offset_cost(offset);
}

Node OuterSolver::Shape::formula(Node term) const {
  if (rounding == Rounding::none) return affine(scale, std::move(term), offset);
  const bool up = rounding == Rounding::up, aligns = remainder_of(scale, divisor) == 0;
  const char* name =
      aligns ? (up ? "align_up" : "align_down") : (up ? "ceil_divide" : "floor_divide");
  Node rounded = combine(name, affine(1, std::move(term), shift), constant(divisor));
  return affine(aligns ? scale / divisor : scale, std::move(rounded), offset);
}

OuterSolver::OuterSolver(Values target, const Terms& terms, Solutions& solutions)
    : target_(target),
      terms_(terms),
      solutions_(solutions),
      order_(rising_order(target)),
      lowest_(target[order_.front()]),
      highest_(target[order_.back()]) {
  for (const bool below : {false, true}) {
    for (const bool above : {false, true}) add_window(below, above);
  }
}

void OuterSolver::add_window(bool clamped_below, bool clamped_above) {
  Window window{{}, clamped_below, clamped_above, 0, 0};
  std::vector<double> values;
  for (const std::size_t row : order_) {
    const double y = target_[row];
    if ((clamped_below && y == lowest_) || (clamped_above && y == highest_)) continue;
    window.rows.push_back(row);
    values.push_back(y);
  }
  if (values.empty() || values.front() == values.back()) return;
  if (clamped_below) window.cost += clamp_cost + constant_cost(lowest_);
  if (clamped_above) window.cost += clamp_cost + constant_cost(highest_);
  if (all_whole(values)) window.stride = common_stride(values);
  windows_.push_back(std::move(window));
}

void OuterSolver::solve(TermId term) {
  if (!is_monotonic(terms_.samples(term))) return;
  for (const Window& window : windows_) {
    const int cost = terms_.cost(term) + window.cost;
    if (cost <= solutions_.max_cost()) solve_line(term, window);
    if (cost + rounding_cost < solutions_.max_cost()) solve_stairs(term, window);
    if (cost + rounding_cost < solutions_.max_cost() && window.cost == 0)
      solve_quotient(term, window);
  }
}

// Only neighbours are compared, which rules out nearly all terms; `offer` checks the rest.
bool OuterSolver::is_monotonic(Values x) const {
  const double direction = x[order_.back()] - x[order_.front()];
  for (std::size_t at = 1; at < order_.size(); ++at) {
    const std::size_t low = order_[at - 1], high = order_[at];
    if (target_[low] != target_[high] && !((x[high] - x[low]) * direction > 0)) return false;
  }
  return true;
}

void OuterSolver::solve_line(TermId term, const Window& window) {
  const Values x = terms_.samples(term);
  const std::size_t first = window.rows.front(), last = window.rows.back();
  const double scale = (target_[last] - target_[first]) / (x[last] - x[first]);
  const double offset = target_[first] - scale * x[first];
  if (is_whole(scale) && is_whole(offset)) offer(term, window, {scale, offset});
}

void OuterSolver::solve_stairs(TermId term, const Window& window) {
  const Values x = terms_.samples(term);
  const std::size_t first = window.rows.front(), last = window.rows.back();
  const double run = x[last] - x[first];
  if (window.stride == 0 || run <= 0) return;
  const double n_stairs = (target_[last] - target_[first]) / window.stride;
  const double low = std::max(2.0, quotient_up(run, n_stairs + 1));
  const double high = n_stairs > 1 ? quotient_down(run, n_stairs - 1) : std::abs(x[last]) + run;
  if (high - low < few_divisors) {
    for (double divisor = low; divisor <= high; ++divisor) solve_stairs(term, window, divisor);
  } else {
    for (const double divisor : round_numbers(low, high)) solve_stairs(term, window, divisor);
  }
}

void OuterSolver::solve_stairs(TermId term, const Window& window, double divisor) {
  const Values x = terms_.samples(term);
  const std::size_t first = window.rows.front();
  const double rest = remainder_of(target_[first], window.stride);
  // Narrow down the shifts with which floor((x + shift) / divisor) is each sample's stair.
  double least = -max_exact, most = max_exact;
  for (const std::size_t row : window.rows) {
    const double shift = (target_[row] - rest) / window.stride * divisor - x[row];
    least = std::max(least, shift);
    most = std::min(most, shift + divisor - 1);
    if (least > most) return;
  }
  for (const Rounding rounding : {Rounding::up, Rounding::down}) {
    const double built_in = rounding == Rounding::up ? divisor - 1 : 0;
    const double whole_stairs = quotient_up(least - built_in, divisor);
    if (whole_stairs * divisor + built_in <= most) {
      offer(term, window, {window.stride, rest + whole_stairs * window.stride, rounding, divisor});
    } else if (is_whole(least) && is_whole(most)) {
      const double shift = roundest(least - built_in, most - built_in);
      offer(term, window, {window.stride, rest, rounding, divisor, shift});
    }
  }
}

// How many items fit into a buffer, or each one's share of a fixed whole.
void OuterSolver::solve_quotient(TermId term, const Window& window) {
  const Values x = terms_.samples(term);
  const std::size_t first = window.rows.front(), last = window.rows.back();
  const double scale = window.stride;
  if (scale == 0 || x[last] <= 0 || x[last] >= x[first]) return;
  if (remainder_of(lowest_, scale) != 0) return;
  for (const bool up : {false, true}) {
    // Narrow down the constants that give each sample's quotient.
    double least = 2, most = max_exact;
    for (const std::size_t row : window.rows) {
      const double start = target_[row] / scale * x[row] - (up ? x[row] - 1 : 0);
      least = std::max(least, start);
      most = std::min(most, start + x[row] - 1);
    }
    if (least > most || !is_whole(least) || !is_whole(most) || !all_whole(x)) continue;
    const double usual = roundest(least, most);
    const int cost =
        terms_.cost(term) + rounding_cost + 1 + constant_cost(usual) + scale_cost(scale);
    // The ends of the interval are rivals.
    for (const auto& [whole, extra] : {std::pair{usual, 0}, {least, 1}, {most, 1}}) {
      if (extra && whole == usual) continue;
      solutions_.offer(cost + extra, [&, whole = whole] {
        const char* name = up ? "ceil_divide" : "floor_divide";
        return affine(scale, combine(name, constant(whole), terms_.formula(term)), 0);
      });
    }
  }
}

void OuterSolver::offer(TermId term, const Window& window, const Shape& shape) {
  const Values x = terms_.samples(term);
  for (std::size_t row = 0; row < x.size(); ++row) {
    double y = shape(x[row]);
    if (window.clamped_below) y = std::max(y, lowest_);
    if (window.clamped_above) y = std::min(y, highest_);
    if (y != target_[row]) return;
  }
  solutions_.offer(terms_.cost(term) + window.cost + shape.cost(), [&] {
    Node formula = shape.formula(terms_.formula(term));
    if (window.clamped_below) formula = combine("maximum", std::move(formula), constant(lowest_));
    if (window.clamped_above) formula = combine("minimum", std::move(formula), constant(highest_));
    return formula;
  });
}

}  // namespace pimfast::learn
