#include "sweep/reductions.hpp"

#include <algorithm>
#include <tuple>
#include <utility>

#include "sweep/interval.hpp"

namespace pimfast::sweep {
namespace {

constexpr std::size_t kLeastPending = 32;

struct Scored {
  // Before there is a point, nothing infinite is better.
  double value = kInfinity;
  std::int64_t point = -1;

  bool operator<(const Scored& other) const {
    return value < other.value || (value == other.value && point < other.point);
  }
};

// No lane of the block scores better than this.
Scored bound_of(const Results& results) { return {results.first.least, results.points[0]}; }

std::vector<Candidate> candidates_of(const std::vector<Scored>& kept) {
  std::vector<Candidate> candidates;
  for (const auto& [value, point] : kept) {
    if (point >= 0) candidates.push_back({value, value, point});
  }
  return candidates;
}

class BestPerCell final : public Reduction {
 public:
  explicit BestPerCell(std::size_t n_cells) : best_(n_cells) {}

  void add(const Results& results) override {
    const evaluate::Lanes values = results.first.lanes;
    if (results.cells.offsets == nullptr && results.cells.stride == 0) {
      Scored& best = best_.at(results.cells.base);
      if (!(bound_of(results) < best)) return;
      std::size_t lane = 0;
      while (values[lane] != results.first.least) ++lane;
      best = std::min(best, Scored{values[lane], results.points[lane]});
      return;
    }
    if (results.first.least == kInfinity) return;
    for (std::size_t lane = 0; lane < results.n_lanes; ++lane) {
      Scored& best = best_.at(results.cells[lane]);
      if (values[lane] <= best.value) best = std::min(best, {values[lane], results.points[lane]});
    }
  }

  bool may_take(const Candidate& best, std::int64_t cell) override {
    return Scored{best.first, best.point} < best_.at(cell);
  }

  std::vector<Candidate> finish() override { return candidates_of(best_); }

 private:
  std::vector<Scored> best_;
};

class Top final : public Reduction {
 public:
  explicit Top(std::size_t count) : count_(count) {}

  void add(const Results& results) override {
    if (!(bound_of(results) < worst_)) return;
    for (std::size_t lane = 0; lane < results.n_lanes; ++lane) {
      const Scored scored{results.first.lanes[lane], results.points[lane]};
      if (scored < worst_) kept_.push_back(scored);
    }
    if (kept_.size() >= 2 * count_) trim();
  }

  bool may_take(const Candidate& best, std::int64_t) override {
    return Scored{best.first, best.point} < worst_;
  }

  void settle() override {
    if (kept_.size() > count_ + count_ / 8) trim();
  }

  std::vector<Candidate> finish() override {
    if (kept_.size() > count_) trim();
    return candidates_of(kept_);
  }

 private:
  void trim() {
    std::nth_element(kept_.begin(), kept_.begin() + (count_ - 1), kept_.end());
    kept_.resize(count_);
    worst_ = kept_.back();
  }

  const std::size_t count_;
  std::vector<Scored> kept_;
  Scored worst_;
};

class ParetoFront final : public Reduction {
 public:
  explicit ParetoFront(std::size_t max_size) : max_size_(max_size) {}

  void add(const Results& results) override {
    if (!may_join({results.first.least, results.second.least, results.points[0]})) return;
    for (std::size_t lane = 0; lane < results.n_lanes; ++lane) {
      const Candidate candidate{results.first.lanes[lane], results.second.lanes[lane],
                                results.points[lane]};
      if (may_join(candidate)) pending_.push_back(candidate);
    }
    if (pending_.size() >= std::max(kLeastPending, front_.size() / 4)) merge();
  }

  bool may_take(const Candidate& best, std::int64_t) override { return may_join(best); }

  void settle() override {
    if (pending_.size() > front_.size() / 16) merge();
  }

  std::vector<Candidate> finish() override {
    merge();
    return std::move(front_);
  }

 private:
  static bool precedes(const Candidate& a, const Candidate& b) {
    return std::tie(a.first, a.second, a.point) < std::tie(b.first, b.second, b.point);
  }

  bool may_join(const Candidate& candidate) {
    if (!(candidate.first < kInfinity && candidate.second < kInfinity)) return false;
    // Neighbouring points tend to lose to the same rival.
    if (rival_.first < candidate.first && rival_.second <= candidate.second) return false;
    const auto after = std::ranges::upper_bound(front_, candidate, precedes);
    if (after == front_.begin()) return true;
    rival_ = after[-1];
    return candidate.second < rival_.second;
  }

  void merge() {
    std::ranges::sort(pending_, precedes);
    const auto middle = front_.insert(front_.end(), pending_.begin(), pending_.end());
    std::ranges::inplace_merge(front_, middle, precedes);
    pending_.clear();
    std::size_t size = 0;
    for (const Candidate& candidate : front_) {
      if (size == 0 || candidate.second < front_[size - 1].second) front_[size++] = candidate;
    }
    front_.resize(size);
    if (size > max_size_) throw FrontTooLarge();
  }

  const std::size_t max_size_;
  std::vector<Candidate> front_;  // The first objective rises along it, and the second falls.
  std::vector<Candidate> pending_;
  Candidate rival_{kInfinity, kInfinity, 0};
};

}  // namespace

std::unique_ptr<Reduction> best_per_cell(std::size_t n_cells) {
  return std::make_unique<BestPerCell>(n_cells);
}

std::unique_ptr<Reduction> top(std::size_t count) {
  if (count == 0) throw std::invalid_argument("expected a count of at least 1");
  return std::make_unique<Top>(count);
}

std::unique_ptr<Reduction> pareto_front(std::size_t max_size) {
  return std::make_unique<ParetoFront>(max_size);
}

}  // namespace pimfast::sweep
