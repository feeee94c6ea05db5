// Cutting samples into boxes, in each of which a plane fits them.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace pimfast::fit {

struct Samples {
  // One column after another, each as long as `values`.
  std::span<const double> columns;
  std::span<const double> values, weights;
};

// A node of a tree. Rows whose value in `column` is at most `threshold` go to its first child.
struct Cut {
  static constexpr int kLeaf = -1;
  int column = kLeaf;
  double threshold = 0;
};

// Returns the nodes in preorder. Each cut gains more in weighted squared error than chance does.
// A cut is judged by the whole tree that can be grown below it, so it need not pay by itself.
std::vector<Cut> partition(const Samples& samples, int depth);

}  // namespace pimfast::fit
