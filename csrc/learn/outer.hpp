// Solves the outermost part of a formula, whose constants may then be any numbers:
//     clamp(scale * round((term + shift) / divisor) + offset, low, high)
// or  scale * round(constant / term)
#pragma once

#include <vector>

#include "learn/solutions.hpp"
#include "learn/terms.hpp"

namespace pimfast::learn {

class OuterSolver {
 public:
  OuterSolver(Values target, const Terms& terms, Solutions& solutions);
  void solve(TermId term);

 private:
  // The samples that are not taken to be clamped, in rising order of their target.
  struct Window {
    std::vector<std::size_t> rows;
    bool clamped_below, clamped_above;
    int cost;
    // The greatest common divisor of the target's differences; 0 if it has fractions.
    double stride;
  };
  enum class Rounding { none, up, down };
  struct Shape {
    double scale, offset;
    Rounding rounding = Rounding::none;
    double divisor = 1, shift = 0;

    double operator()(double x) const;
    int cost() const;
    Node formula(Node term) const;
  };

  void add_window(bool clamped_below, bool clamped_above);
  bool is_monotonic(Values x) const;
  void solve_line(TermId term, const Window& window);
  void solve_stairs(TermId term, const Window& window);
  void solve_stairs(TermId term, const Window& window, double divisor);
  void solve_quotient(TermId term, const Window& window);
  void offer(TermId term, const Window& window, const Shape& shape);

  Values target_;
  const Terms& terms_;
  Solutions& solutions_;
  std::vector<std::size_t> order_;
  double lowest_, highest_;
  std::vector<Window> windows_;
};

// The greatest common divisor of the differences between whole numbers.
double common_stride(Values values);

}  // namespace pimfast::learn
