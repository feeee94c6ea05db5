// Finds a term that divides the target, so that the quotient can be searched for on its own.
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "learn/search.hpp"
#include "learn/terms.hpp"

namespace pimfast::learn {
namespace {

// A factor must explain this many bits of the target for each unit of its cost.
constexpr double bits_per_cost = 2;

double common_divisor(Values values) {
  std::int64_t divisor = 0;
  for (const double value : values) divisor = std::gcd(divisor, static_cast<std::int64_t>(value));
  return static_cast<double>(divisor);
}

class FactorGoal final : public Goal {
 public:
  FactorGoal(Values target, const Terms& terms)
      : target_(target), terms_(terms), scale_(common_divisor(target)) {}

  void consider(TermId term, bool /*kept*/) override {
    const Values x = terms_.samples(term);
    for (std::size_t row = 0; row < x.size(); ++row) {
      if (target_[row] != 0 && !(is_whole(x[row]) && remainder_of(target_[row], x[row]) == 0))
        return;
    }
    // A constant factor, the term's own or the target's, explains nothing.
    const double own = all_whole(x) ? common_divisor(x) : 1;
    double gain = -bits_per_cost * terms_.cost(term);
    for (std::size_t row = 0; row < x.size(); ++row) {
      if (target_[row] == 0) continue;
      gain += std::log2(common_divisor(std::array{x[row] / own, target_[row] / scale_}));
    }
    if (gain <= best_gain_) return;
    best_gain_ = gain;
    best = {{terms_.formula(term), terms_.cost(term)}};
  }

  std::vector<Solution> best;

 private:
  Values target_;
  const Terms& terms_;
  double scale_, best_gain_ = 0;
};

}  // namespace

Outcome find_factor(const Problem& problem) {
  const Solutions none(problem.max_cost);
  Terms terms(problem, none);
  FactorGoal goal(problem.target, terms);
  const std::size_t work = terms.enumerate(goal);
  return {goal.best, work};
}

}  // namespace pimfast::learn
