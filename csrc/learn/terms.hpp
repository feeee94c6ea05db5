// Enumerates terms from the cheapest up, and keeps one for each distinct column of values.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <unordered_set>
#include <vector>

#include "learn/operations.hpp"
#include "learn/search.hpp"
#include "learn/solutions.hpp"

namespace pimfast::learn {

using TermId = std::uint32_t;
using Values = std::span<const double>;

// What the terms are enumerated for.
class Goal {
 public:
  virtual ~Goal() = default;
  // A term that is not `kept` is gone after the call.
  virtual void consider(TermId term, bool kept) = 0;
  virtual void finish_level() {}
};

class Terms {
 public:
  Terms(const Problem& problem, const Solutions& solutions);

  // Returns the work done, in terms tried. Once there is no room to keep more, the goal only sees
  // the terms that seem to rise or fall with the target.
  std::size_t enumerate(Goal& goal);

  Values samples(TermId term) const { return {column(term), problem_.target.size()}; }
  Values samples_and_probes(TermId term) const { return {column(term), n_rows_}; }
  int cost(TermId term) const { return terms_[term].cost; }
  Node formula(TermId term) const;

 private:
  enum class Kind : std::uint8_t { atom, constant, applied };
  struct Term {
    Kind kind;
    Operation operation;
    int cost;
    // For an atom, `a` is its number.
    TermId a, b, c;
  };
  // One way to make a term. A unary rule fixes `b`; all rules fix `c`.
  struct Rule {
    Operation operation;
    int cost;
    TermId b = 0, c = 0;
  };

  const double* column(TermId term) const { return values_.data() + term * n_rows_; }
  TermId add_leaf(Kind kind, int cost, TermId number, Values values);
  TermId add_constant(double value);
  void add_usual_rules();
  void add_constant_rules(double value, int cost);
  void add_index_rules(TermId index);
  void choose_screen();

  void enumerate_level(int cost, Goal& goal);
  void combine_levels(const Rule& rule, int left_cost, int right_cost, Goal& goal);
  void try_term(const Term& term, Goal& goal);
  bool passes_screen(const Term& term) const;
  bool append_values(const Term& term);
  void remember_screened(TermId term);
  bool is_new(TermId term);
  bool exhausted() const { return work_ >= max_work_; }

  const Problem& problem_;
  const Solutions& solutions_;
  std::size_t n_rows_;
  std::vector<Term> terms_;
  std::vector<double> values_;
  std::vector<TermId> atoms_;
  std::vector<std::vector<TermId>> levels_;
  std::unordered_set<std::uint64_t> seen_;
  std::vector<Rule> unary_, binary_;
  // Pairs of samples in which the first has the lower target, and each kept term's values there.
  static constexpr std::size_t screen_stage = 6, screen_size = 3 * screen_stage;
  std::array<std::size_t, 2 * screen_size> screen_{};
  std::vector<std::array<double, 2 * screen_size>> screened_;
  std::size_t work_ = 0, max_work_;
};

bool all_whole(Values values);

// The samples, in rising order of their target.
std::vector<std::size_t> rising_order(Values target);

}  // namespace pimfast::learn
