// Finds guards: a comparison of a term with a constant, or up to three joined by `and` or by `or`.
#include <algorithm>
#include <array>
#include <bitset>
#include <unordered_set>

#include "learn/constants.hpp"
#include "learn/search.hpp"
#include "learn/terms.hpp"

namespace pimfast::learn {
namespace {

using Rows = std::bitset<max_rows>;

constexpr int joining_cost = 2;
constexpr std::size_t max_in_pairs = 1200, max_in_triples = 70;

// Each relation stands beside its opposite.
enum class Relation { equal, unequal, above, at_most, at_least, below };
constexpr std::array relation_names{"equal", "unequal", "above", "at_most", "at_least", "below"};

struct Comparison {
  TermId term;
  Relation relation;
  double bound;
  int cost;
  // The rows in which it is false.
  Rows excluded;
};

bool holds(double x, Relation relation, double bound) {
  switch (relation) {
    case Relation::equal:
      return x == bound;
    case Relation::unequal:
      return x != bound;
    case Relation::above:
      return x > bound;
    case Relation::at_most:
      return x <= bound;
    case Relation::at_least:
      return x >= bound;
    case Relation::below:
      return x < bound;
  }
  return false;
}

int bound_cost(double bound) {
  return bound == 0 ? 0 : 1 + constant_cost(bound) + (std::abs(bound) > 8 ? 1 : 0);
}

// Collects comparisons that hold in all wanted rows, until together they exclude all others.
// If `negated`, the wanted rows are those where the guard is false, and the result is a
// disjunction.
class Conjunctions {
 public:
  Conjunctions(Values target, bool negated, const Terms& terms, Solutions& solutions)
      : negated_(negated), terms_(terms), solutions_(solutions) {
    for (std::size_t row = 0; row < target.size(); ++row)
      unwanted_[row] = (target[row] != 0) == negated;
  }

  void consider(TermId term, bool kept) {
    const Values x = terms_.samples(term);
    double least = max_exact, most = -max_exact;
    for (std::size_t row = 0; row < x.size(); ++row) {
      if (unwanted_[row]) continue;
      least = std::min(least, x[row]);
      most = std::max(most, x[row]);
    }
    double under = -max_exact, over = max_exact;
    for (std::size_t row = 0; row < x.size(); ++row) {
      if (x[row] < least) under = std::max(under, x[row]);
      if (x[row] > most) over = std::min(over, x[row]);
    }
    joinable_ = kept && parts_.size() < max_in_pairs;
    const bool is_set_flag = least == 1 && under == 0 && over == max_exact;
    if (least == most) add(term, Relation::equal, least, is_set_flag ? 0 : bound_cost(least));
    if (under > -max_exact) add_threshold(term, under, least, Relation::above, Relation::at_least);
    if (over < max_exact) add_threshold(term, most, over, Relation::at_most, Relation::below);
    if (!joinable_) return;
    for (const double bound : {0, 1, 2}) {
      if (least < bound && bound < most) add(term, Relation::unequal, bound, 2 * bound_cost(bound));
    }
    // The tightest threshold may owe its place to the other parts of the conjunction.
    if (least > 0 && under > 0) add(term, Relation::above, 0);
    if (most < 0 && over < 0) add(term, Relation::below, 0);
  }

  void join_new_parts() {
    for (; n_joined_ < parts_.size(); ++n_joined_) {
      const Comparison& last = parts_[n_joined_];
      for (std::size_t second = 0; second < n_joined_; ++second) {
        const Rows left = unwanted_ & ~(last.excluded | parts_[second].excluded);
        if (left.none()) {
          offer({&parts_[second], &last});
        } else if (second < max_in_triples) {
          for (std::size_t first = 0; first < second; ++first) {
            if ((left & ~parts_[first].excluded).none())
              offer({&parts_[first], &parts_[second], &last});
          }
        }
      }
    }
  }

 private:
  // A threshold lies between `low` and `high`: `from_low` may use the one, `to_high` the other.
  void add_threshold(TermId term, double low, double high, Relation from_low, Relation to_high) {
    if (!is_whole(low) || !is_whole(high)) return add(term, from_low, (low + high) / 2);
    const double lower = roundest(low, high - 1), upper = roundest(low + 1, high);
    const bool use_lower = bound_cost(lower) <= bound_cost(upper);
    const double bound = use_lower ? lower : upper;
    add(term, use_lower ? from_low : to_high, bound);
    // Any place in a wide gap would do. Its ends are rivals, unless the threshold is a natural one.
    if (high - low <= 1 || std::abs(bound) <= 1) return;
    add(term, from_low, low, bound_cost(bound) + 1);
    add(term, to_high, high, bound_cost(bound) + 1);
  }

  void add(TermId term, Relation relation, double bound) {
    add(term, relation, bound, bound_cost(bound));
  }

  void add(TermId term, Relation relation, double bound, int cost) {
    Comparison comparison{term, relation, bound, terms_.cost(term) + cost, {}};
    if (comparison.cost > solutions_.max_cost()) return;
    const Values x = terms_.samples_and_probes(term);
    const std::size_t n_samples = terms_.samples(term).size();
    for (std::size_t row = 0; row < x.size(); ++row) {
      const bool excluded = !holds(x[row], relation, bound);
      if (row < n_samples && excluded != unwanted_[row] && (excluded || !joinable_)) return;
      comparison.excluded[row] = excluded;
    }
    if ((unwanted_ & ~comparison.excluded).none()) return offer({&comparison});
    if ((unwanted_ & comparison.excluded).none()) return;
    if (seen_.insert(comparison.excluded).second) parts_.push_back(comparison);
  }

  void offer(std::initializer_list<const Comparison*> parts) {
    int cost = -joining_cost;
    for (const Comparison* part : parts) cost += part->cost + joining_cost;
    solutions_.offer(cost, [&] {
      Node joined = formula(**parts.begin());
      for (auto part = parts.begin() + 1; part != parts.end(); ++part) {
        joined = combine(negated_ ? "or" : "and", std::move(joined), formula(**part));
      }
      return joined;
    });
  }

  Node formula(const Comparison& part) const {
    const auto relation = static_cast<std::size_t>(part.relation) ^ (negated_ ? 1 : 0);
    return combine(relation_names[relation], terms_.formula(part.term), constant(part.bound));
  }

  bool negated_;
  const Terms& terms_;
  Solutions& solutions_;
  Rows unwanted_;
  bool joinable_ = true;
  std::vector<Comparison> parts_;
  std::size_t n_joined_ = 0;
  std::unordered_set<Rows> seen_;
};

class ConditionGoal final : public Goal {
 public:
  ConditionGoal(Values target, const Terms& terms, Solutions& solutions)
      : forms_{{{target, false, terms, solutions}, {target, true, terms, solutions}}} {}

  void consider(TermId term, bool kept) override {
    for (Conjunctions& form : forms_) form.consider(term, kept);
  }

  void finish_level() override {
    for (Conjunctions& form : forms_) form.join_new_parts();
  }

 private:
  std::array<Conjunctions, 2> forms_;
};

}  // namespace

Outcome find_condition(const Problem& problem) {
  Solutions solutions(problem.max_cost);
  Terms terms(problem, solutions);
  ConditionGoal goal(problem.target, terms, solutions);
  // A guard needs more samples than a number, so each of its terms takes longer.
  const std::size_t work = 2 * terms.enumerate(goal);
  return {solutions.take(), work};
}

}  // namespace pimfast::learn
