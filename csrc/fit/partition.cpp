#include "fit/partition.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numeric>
#include <utility>

namespace pimfast::fit {
namespace {

constexpr std::size_t kThresholdsAtOnce = 16;
// A search takes at most this many cuts from lower in a greedy tree, and tries them first.
constexpr std::size_t kMostHoistedCuts = 5;
// A piece has at least this many rows more than its plane has coefficients.
constexpr std::size_t kSpareRows = 4;
// Shares of a sum of squares that are rounding errors.
constexpr double kNoError = 1e-11, kDependent = 1e-10;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The rows of a box, once in the order of each column.
using Rows = std::vector<std::vector<std::uint32_t>>;

struct Tree {
  std::vector<Cut> nodes;
  double squared_error;
};

class Search {
 public:
  explicit Search(const Samples& samples)
      : samples_(samples),
        n_rows_(samples.values.size()),
        n_columns_(samples.columns.size() / n_rows_),
        width_(n_columns_ + 2),
        n_sums_(width_ * (width_ + 1) / 2),
        products_(n_rows_ * n_sums_),
        before_((n_rows_ + 1) * n_sums_),
        after_(before_.size()) {
    std::vector<double> least(n_columns_), row(width_, 1);
    for (std::size_t c = 0; c < n_columns_; ++c) least[c] = std::ranges::min(column(c));
    for (std::size_t r = 0; r < n_rows_; ++r) {
      // Starting each column at 0 keeps close values of a large column apart.
      for (std::size_t c = 0; c < n_columns_; ++c) row[c + 1] = column(c)[r] - least[c];
      row.back() = samples.values[r];
      double* product = &products_[r * n_sums_];
      for (std::size_t i = 0; i < width_; ++i) {
        for (std::size_t j = 0; j <= i; ++j) *product++ = samples.weights[r] * row[i] * row[j];
      }
    }
  }

  Rows all_rows() const {
    Rows rows(n_columns_, std::vector<std::uint32_t>(n_rows_));
    for (std::size_t c = 0; c < n_columns_; ++c) {
      std::iota(rows[c].begin(), rows[c].end(), 0);
      std::ranges::stable_sort(rows[c], {}, [&](std::uint32_t r) { return column(c)[r]; });
    }
    return rows;
  }

  // Chooses the first cut by the greedy tree that follows it, and goes on likewise on both sides.
  Tree looking_ahead(const Rows& rows, int depth) {
    Tree best = greedy(rows, depth);
    if (depth < 2 || rows[0].size() < 2 * fewest_rows()) return best;
    for (const Cut& cut : first_cuts(rows, best)) {
      best = cheaper(rows, best, grown(rows, cut, depth, &Search::greedy));
    }
    // The cuts below may show where the first one really belongs.
    const Cut first = best.nodes[0];
    if (first.column == Cut::kLeaf) return best;
    best = cheaper(rows, best, grown(rows, first, depth, &Search::looking_ahead));
    for (const Cut& cut : hoisted_cuts(best)) {
      if (cut.column != first.column) continue;
      best = cheaper(rows, best, grown(rows, cut, depth, &Search::greedy));
    }
    return best;
  }

 private:
  using Grower = Tree (Search::*)(const Rows&, int);

  std::span<const double> column(std::size_t c) const {
    return samples_.columns.subspan(c * n_rows_, n_rows_);
  }

  std::size_t fewest_rows() const { return n_columns_ + 1 + kSpareRows; }

  // Takes the cut that helps most at once, all the way down, and then prunes what did not pay.
  Tree greedy(const Rows& rows, int depth) {
    const Tree whole = leaf(rows);
    std::pair<double, Cut> best{kInfinity, {}};
    for (std::size_t c = 0; c < n_columns_ && depth > 0; ++c) {
      if (const auto found = best_cut(rows, c); found.first < best.first) best = found;
    }
    if (best.first == kInfinity) return whole;
    return cheaper(rows, whole, grown(rows, best.second, depth, &Search::greedy));
  }

  // Returns each column's best cut and its median, and those that a greedy tree makes later.
  std::vector<Cut> first_cuts(const Rows& rows, const Tree& greedy_tree) {
    std::vector<Cut> cuts = hoisted_cuts(greedy_tree);
    for (std::size_t c = 0; c < n_columns_; ++c) {
      if (const auto [error, cut] = best_cut(rows, c); error < kInfinity) cuts.push_back(cut);
      cuts.push_back({static_cast<int>(c), column(c)[rows[c][(rows[c].size() - 1) / 2]]});
    }
    return cuts;
  }

  static std::vector<Cut> hoisted_cuts(const Tree& tree) {
    std::vector<Cut> cuts;
    for (const Cut& cut : std::span(tree.nodes).subspan(1)) {
      if (cut.column != Cut::kLeaf && cuts.size() < kMostHoistedCuts) cuts.push_back(cut);
    }
    return cuts;
  }

  Tree grown(const Rows& rows, const Cut& cut, int depth, Grower grow) {
    std::array<Rows, 2> sides{Rows(n_columns_), Rows(n_columns_)};
    const auto values = column(static_cast<std::size_t>(cut.column));
    for (std::size_t c = 0; c < n_columns_; ++c) {
      for (const std::uint32_t r : rows[c]) sides[values[r] > cut.threshold][c].push_back(r);
    }
    if (std::min(sides[0][0].size(), sides[1][0].size()) < fewest_rows()) return {{}, kInfinity};
    Tree tree{{cut}, 0};
    for (const Rows& side : sides) {
      const Tree child = (this->*grow)(side, depth - 1);
      tree.nodes.insert(tree.nodes.end(), child.nodes.begin(), child.nodes.end());
      tree.squared_error += child.squared_error;
    }
    return tree;
  }

  // Compares by Schwarz's criterion. A further piece has a plane, a column and a threshold.
  Tree cheaper(const Rows& rows, const Tree& first, const Tree& second) const {
    const auto cost = [&](const Tree& tree) {
      const double n_parameters = static_cast<double>(tree.nodes.size() / 2 * (n_columns_ + 3));
      return static_cast<double>(rows[0].size()) * std::log(tree.squared_error) +
             n_parameters * std::log(static_cast<double>(n_rows_));
    };
    return cost(second) < cost(first) ? second : first;
  }

  Tree leaf(const Rows& rows) {
    std::vector<double> sums(n_sums_);
    for (const std::uint32_t r : rows[0]) add(sums.data(), r, sums.data());
    return {{Cut{}}, squared_error(sums.data())};
  }

  // Narrows down on the threshold whose two planes leave the least error, and returns that too.
  std::pair<double, Cut> best_cut(const Rows& rows, std::size_t c) {
    const std::vector<std::uint32_t>& order = rows[c];
    const std::size_t n = order.size();
    std::vector<std::size_t> gaps;
    for (std::size_t k = fewest_rows(); k + fewest_rows() <= n; ++k) {
      if (column(c)[order[k - 1]] < column(c)[order[k]]) gaps.push_back(k);
    }
    if (gaps.empty()) return {kInfinity, {}};
    // Subtracting one side from the whole would lose the side whose weights are small.
    std::fill_n(&after_[n * n_sums_], n_sums_, 0.0);
    for (std::size_t k = 0, back = n - 1; k < n; ++k, --back) {
      add(&before_[k * n_sums_], order[k], &before_[(k + 1) * n_sums_]);
      add(&after_[(back + 1) * n_sums_], order[back], &after_[back * n_sums_]);
    }
    std::size_t first = 0, last = gaps.size() - 1, best = 0, stride = 0;
    double least = kInfinity;
    while (stride != 1) {
      stride = (last - first) / kThresholdsAtOnce + 1;
      for (std::size_t g = first; g <= last; g += stride) {
        const std::size_t at = gaps[g] * n_sums_;
        const double error = squared_error(&before_[at]) + squared_error(&after_[at]);
        if (error < least) least = error, best = g;
      }
      first = best - std::min(best, stride - 1);
      last = std::min(best + stride - 1, gaps.size() - 1);
    }
    return {least, {static_cast<int>(c), column(c)[order[gaps[best] - 1]]}};
  }

  void add(const double* sums, std::uint32_t row, double* result) const {
    const double* products = &products_[row * n_sums_];
    for (std::size_t i = 0; i < n_sums_; ++i) result[i] = sums[i] + products[i];
  }

  // Returns what the best plane leaves: the last pivot of an LDL factorisation of the sums.
  double squared_error(const double* sums) {
    factors_.resize(n_sums_);
    scaled_.resize(width_);
    inverses_.resize(width_);
    double pivot = 0;
    for (std::size_t i = 0, row = 0; i < width_; row += ++i) {
      pivot = sums[row + i];
      for (std::size_t j = 0, other = 0; j < i; other += ++j) {
        double entry = sums[row + j];
        for (std::size_t k = 0; k < j; ++k) entry -= scaled_[k] * factors_[other + k];
        scaled_[j] = entry;
        factors_[row + j] = entry * inverses_[j];
        pivot -= entry * factors_[row + j];
      }
      inverses_[i] = pivot > kDependent * sums[row + i] ? 1 / pivot : 0;
    }
    return std::max({pivot, kNoError * sums[n_sums_ - 1], std::numeric_limits<double>::min()});
  }

  const Samples& samples_;
  // A row of the regression holds 1, the columns and the value. Sums are a triangle of products.
  const std::size_t n_rows_, n_columns_, width_, n_sums_;
  std::vector<double> products_, before_, after_, factors_, scaled_, inverses_;
};

}  // namespace

std::vector<Cut> partition(const Samples& samples, int depth) {
  if (samples.values.empty() || samples.columns.empty()) return {Cut{}};
  Search search(samples);
  return search.looking_ahead(search.all_rows(), depth).nodes;
}

}  // namespace pimfast::fit
