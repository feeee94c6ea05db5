// The search for a formula that gives a column of values exactly.
//
// A formula's cost measures its length; one unit is worth about 1.6 bits.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace pimfast::learn {

inline constexpr std::size_t max_rows = 256;

// Something that formulas are built from: a parameter, a loop index or a known expression.
struct Atom {
  // A value for each sample, then for each probe. Probes have no target value. They keep apart
  // formulas that agree on all samples, so that the caller learns of both.
  std::vector<double> values;
  int cost;
  bool is_index;
};

struct Problem {
  std::vector<Atom> atoms;
  // Constants that the program is known to use, beyond the usual ones.
  std::vector<double> constants;
  std::vector<double> target;
  int max_cost;
  // Bounds on the work: terms kept for building larger ones, and terms tried in all.
  std::size_t max_kept;
  std::size_t max_tried;
};

// An operation on operands, or else "atom" with its number or "constant" with its value.
struct Node {
  std::string operation;
  double value = 0;
  std::vector<Node> operands;
};

struct Solution {
  Node formula;
  int cost;
};

struct Outcome {
  // The cheapest solution first, then its close rivals.
  std::vector<Solution> solutions;
  std::size_t work;
};

// All throw std::invalid_argument if the columns differ in length or exceed `max_rows`.
Outcome find_number(const Problem& problem);
Outcome find_condition(const Problem& problem);
// The solution, if any, is the term that divides the target and leaves the least to explain.
Outcome find_factor(const Problem& problem);

}  // namespace pimfast::learn
