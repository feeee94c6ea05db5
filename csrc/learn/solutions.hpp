// Building formulas, and keeping the cheapest ones.
#pragma once

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "learn/search.hpp"

namespace pimfast::learn {

inline Node constant(double value) { return {"constant", value, {}}; }

inline Node combine(std::string operation, Node left, Node right) {
  return {std::move(operation), 0, {std::move(left), std::move(right)}};
}

inline Node affine(double scale, Node term, double offset) {
  return combine("add", combine("multiply", constant(scale), std::move(term)), constant(offset));
}

class Solutions {
 public:
  explicit Solutions(int max_cost) : max_cost_(max_cost) {}

  // A dearer formula is of no interest, not even as a rival.
  int max_cost() const { return max_cost_; }
  bool empty() const { return kept_.empty(); }

  // Among equally cheap formulas, the first one offered stays first.
  template <typename Build>
  void offer(int cost, Build build) {
    if (cost > max_cost_) return;
    kept_.insert(std::ranges::upper_bound(kept_, cost, {}, &Solution::cost), {build(), cost});
    max_cost_ = std::min(max_cost_, cost + rival_margin);
    while (kept_.back().cost > max_cost_ || kept_.size() > capacity) kept_.pop_back();
    if (kept_.size() == capacity) max_cost_ = kept_.back().cost - 1;
  }

  std::vector<Solution> take() { return std::move(kept_); }

 private:
  static constexpr int rival_margin = 2;
  static constexpr std::size_t capacity = 40;
  int max_cost_;
  std::vector<Solution> kept_;
};

}  // namespace pimfast::learn
