// Finds counts and sizes: one term in an outer shape, or the sum or the product of two terms.
//
// Pairs are never enumerated. Each term gets a signature, modulo a prime, under which its partner
// is looked up. That doubles the depth that the search reaches.
#include <algorithm>
#include <array>
#include <cstdint>
#include <unordered_map>

#include "learn/constants.hpp"
#include "learn/outer.hpp"
#include "learn/search.hpp"
#include "learn/terms.hpp"

namespace pimfast::learn {
namespace {

using Residue = std::uint64_t;
constexpr std::int64_t prime = (std::int64_t{1} << 31) - 1;
constexpr int pairing_cost = 2;

Residue residue(double whole) {
  const std::int64_t rest = static_cast<std::int64_t>(whole) % prime;
  return static_cast<Residue>(rest < 0 ? rest + prime : rest);
}

Residue times(Residue a, Residue b) { return a * b % prime; }

Residue inverse(Residue value) {
  Residue result = 1;
  for (std::int64_t power = prime - 2; power > 0; power /= 2, value = times(value, value)) {
    if (power % 2) result = times(result, value);
  }
  return result;
}

// target = p * u + q * v + r. Then u and v are parallel once the target and 1 are projected out.
class Sums {
 public:
  Sums(Values target, const Terms& terms, Solutions& solutions)
      : target_(target), terms_(terms), solutions_(solutions), of_target_(project(target)) {}

  void consider(TermId term) {
    const auto own = project(terms_.samples(term));
    const auto without_target = [&](std::size_t axis) {
      return (times(own[axis], of_target_[0]) + prime - times(own[0], of_target_[axis])) % prime;
    };
    if (without_target(2) == 0) return;
    const Residue direction = times(without_target(1), inverse(without_target(2)));
    const auto [partner, is_first] = by_direction_.try_emplace(direction, term);
    if (!is_first) solve(term, partner->second);
  }

 private:
  // Three fixed pseudo-random sums of the differences from the first sample.
  static std::array<Residue, 3> project(Values values) {
    std::array<Residue, 3> sums{};
    std::uint64_t weights = 1;
    for (const double value : values) {
      const Residue difference = residue(value - values[0]);
      weights = (weights ^ (weights >> 29)) * 0x9E3779B97F4A7C15 + 1;
      for (std::size_t axis = 0; axis < 3; ++axis) {
        sums[axis] += difference * ((weights >> (4 + 20 * axis)) & 0xFFFFF);
      }
    }
    for (Residue& sum : sums) sum %= prime;
    return sums;
  }

  void solve(TermId left, TermId right) {
    const int cost = terms_.cost(left) + terms_.cost(right) + pairing_cost;
    if (cost > solutions_.max_cost()) return;
    const Values u = terms_.samples(left), v = terms_.samples(right), y = target_;
    std::size_t pivot = 0;
    while (pivot + 1 < u.size() && u[pivot] == u[0]) ++pivot;
    const auto cross = [&](Values a, Values b, std::size_t row) {
      return static_cast<long double>(a[pivot] - a[0]) * (b[row] - b[0]) -
             static_cast<long double>(a[row] - a[0]) * (b[pivot] - b[0]);
    };
    std::size_t row = 0;
    while (row < u.size() && cross(u, v, row) == 0) ++row;
    if (row == u.size()) return;
    const double p = std::round(static_cast<double>(cross(y, v, row) / cross(u, v, row)));
    const double q = std::round(static_cast<double>(cross(u, y, row) / cross(u, v, row)));
    const double r = y[0] - p * u[0] - q * v[0];
    for (row = 0; row < u.size(); ++row) {
      if (p * u[row] + q * v[row] + r != y[row]) return;
    }
    const int scales = scale_cost(p) + (std::abs(p) == std::abs(q) ? (q < 0) : scale_cost(q) + 1);
    solutions_.offer(cost + scales + offset_cost(r), [&] {
      return combine("add", affine(p, terms_.formula(left), 0),
                     affine(q, terms_.formula(right), r));
    });
  }

  Values target_;
  const Terms& terms_;
  Solutions& solutions_;
  std::array<Residue, 3> of_target_;
  std::unordered_map<Residue, TermId> by_direction_;
};

// target = p * u * v + r, for a few likely r. The signature ignores scale, and multiplies.
class Products {
 public:
  Products(Values target, const Terms& terms, Solutions& solutions)
      : target_(target), terms_(terms), solutions_(solutions) {
    // The largest targets are the least likely to have a factor that is zero.
    rows_ = rising_order(target);
    rows_.erase(rows_.begin(), rows_.end() - static_cast<std::ptrdiff_t>(
                                                 std::min<std::size_t>(target.size() / 3, 6) * 2));
    const double stride = common_stride(target);
    for (const double multiple : {0, 1, 2, 4, 8})
      add_offset(remainder_of(target[0], stride) + multiple * stride);
  }

  void consider(TermId term) {
    const auto [above, below] = signature(terms_.samples(term), 0);
    if (above == 0 || below == 0) return;
    const Residue of_both = inverse(times(above, below));
    if (!by_signature_.try_emplace(times(times(above, above), of_both), term).second) return;
    const Residue reciprocal = times(times(below, below), of_both);
    for (const auto& [offset, wanted] : offsets_) {
      const auto partner = by_signature_.find(times(wanted, reciprocal));
      if (partner != by_signature_.end()) solve(term, partner->second, offset);
    }
  }

 private:
  void add_offset(double offset) {
    if (!is_whole(offset) || rows_.empty()) return;
    const auto [above, below] = signature(target_, offset);
    offsets_.emplace_back(offset, times(above, inverse(below)));
  }

  // A fraction with equally many factors above and below, in which each row has its own power.
  std::array<Residue, 2> signature(Values values, double offset) const {
    std::array<Residue, 2> running{1, 1}, product{1, 1};
    for (std::size_t at = 0; at < rows_.size(); ++at) {
      running[at % 2] = times(running[at % 2], residue(values[rows_[at]] - offset));
      product[at % 2] = times(product[at % 2], running[at % 2]);
    }
    return product;
  }

  void solve(TermId left, TermId right, double offset) {
    const Values u = terms_.samples(left), v = terms_.samples(right);
    const std::size_t top = rows_.back();
    const double scale = (target_[top] - offset) / (u[top] * v[top]);
    if (!is_whole(scale)) return;
    for (std::size_t row = 0; row < u.size(); ++row) {
      if (scale * u[row] * v[row] + offset != target_[row]) return;
    }
    const int cost = terms_.cost(left) + terms_.cost(right) + pairing_cost;
    solutions_.offer(cost + scale_cost(scale) + offset_cost(offset), [&] {
      return affine(scale, combine("multiply", terms_.formula(left), terms_.formula(right)),
                    offset);
    });
  }

  Values target_;
  const Terms& terms_;
  Solutions& solutions_;
  std::vector<std::size_t> rows_;
  std::vector<std::pair<double, Residue>> offsets_;
  std::unordered_map<Residue, TermId> by_signature_;
};

class NumberGoal final : public Goal {
 public:
  NumberGoal(Values target, const Terms& terms, Solutions& solutions)
      : terms_(terms),
        whole_(all_whole(target)),
        outer_(target, terms, solutions),
        sums_(target, terms, solutions),
        products_(target, terms, solutions) {}

  void consider(TermId term, bool kept) override {
    outer_.solve(term);
    if (!kept || !whole_ || !all_whole(terms_.samples(term))) return;
    products_.consider(term);
    sums_.consider(term);
  }

 private:
  const Terms& terms_;
  bool whole_;
  OuterSolver outer_;
  Sums sums_;
  Products products_;
};

}  // namespace

Outcome find_number(const Problem& problem) {
  Solutions solutions(problem.max_cost);
  Terms terms(problem, solutions);
  NumberGoal goal(problem.target, terms, solutions);
  const std::size_t work = terms.enumerate(goal);
  return {solutions.take(), work};
}

}  // namespace pimfast::learn
