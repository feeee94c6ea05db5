#include "learn/terms.hpp"

#include <algorithm>
#include <bit>
#include <numeric>
#include <stdexcept>

namespace pimfast::learn {
namespace {

using enum Operation;

// Computing all rows of a term takes about as long as screening this many terms.
constexpr std::size_t full_term_work = 80;
// After a first solution, the search for cheaper ones and rivals may take this much more work.
constexpr std::size_t grace_work = 600'000;

constexpr int deepest_level = 24;

template <Operation operation>
void apply_rows(const double* a, const double* b, const double* c, double* __restrict out,
                std::size_t n_rows) {
  for (std::size_t row = 0; row < n_rows; ++row)
    out[row] = apply(operation, a[row], b[row], c[row]);
}

// One vectorised loop for each operation.
constexpr auto row_loops = []<std::size_t... operation>(std::index_sequence<operation...>) {
  return std::array{&apply_rows<static_cast<Operation>(operation)>...};
}(std::make_index_sequence<operation_names.size()>());

void apply_to_rows(Operation operation, const double* a, const double* b, const double* c,
                   double* out, std::size_t n_rows) {
  row_loops[static_cast<std::size_t>(operation)](a, b, c, out, n_rows);
}

bool commutes(Operation operation) {
  return operation == add || operation == multiply || operation == minimum || operation == maximum;
}

std::size_t checked_rows(const Problem& problem) {
  const std::size_t n_rows = problem.atoms.empty() ? 0 : problem.atoms[0].values.size();
  if (problem.target.empty() || problem.target.size() > n_rows || n_rows > max_rows) {
    throw std::invalid_argument("the search needs atoms, and 1 to 256 rows that cover the target");
  }
  for (const Atom& atom : problem.atoms) {
    if (atom.values.size() != n_rows || atom.cost < 1 || atom.cost > deepest_level) {
      throw std::invalid_argument("atoms need equally many values, and a cost from 1 to 24");
    }
  }
  if (!std::ranges::all_of(problem.target, [](double y) { return std::abs(y) < max_exact; })) {
    throw std::invalid_argument("the target must lie below 2^53");
  }
  return n_rows;
}

}  // namespace

bool all_whole(Values values) { return std::ranges::all_of(values, is_whole); }

std::vector<std::size_t> rising_order(Values target) {
  std::vector<std::size_t> order(target.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::size_t row) { return target[row]; });
  return order;
}

Terms::Terms(const Problem& problem, const Solutions& solutions)
    : problem_(problem),
      solutions_(solutions),
      n_rows_(checked_rows(problem)),
      levels_(deepest_level + 1),
      max_work_(problem.max_tried) {
  choose_screen();
  add_constant(1);
  add_usual_rules();
  for (const double value : problem.constants) {
    unary_.push_back({last_chunk, 4, add_constant(value)});
    unary_.push_back({divide_into, 5, add_constant(value)});
    add_constant_rules(value, 4);
  }
  for (TermId number = 0; const Atom& atom : problem.atoms) {
    atoms_.push_back(add_leaf(Kind::atom, atom.cost, number++, atom.values));
    if (atom.is_index) add_index_rules(atoms_.back());
  }
  std::ranges::stable_sort(unary_, {}, &Rule::cost);
}

TermId Terms::add_leaf(Kind kind, int cost, TermId number, Values values) {
  terms_.push_back({kind, add, cost, number, 0, 0});
  values_.insert(values_.end(), values.begin(), values.end());
  const auto id = static_cast<TermId>(terms_.size() - 1);
  remember_screened(id);
  return id;
}

TermId Terms::add_constant(double value) {
  return add_leaf(Kind::constant, 0, 0, std::vector(n_rows_, value));
}

void Terms::add_usual_rules() {
  binary_ = {{subtract, 2},     {add, 2},        {multiply, 2},  {ceil_divide, 2},
             {floor_divide, 2}, {minimum, 2},    {maximum, 3},   {modulo, 3},
             {align_up, 3},     {align_down, 4}, {last_chunk, 4}};
  const TermId one = 0, two = add_constant(2), four = add_constant(4), eight = add_constant(8);
  unary_ = {{add, 3, one},
            {subtract, 3, one},
            {multiply, 3, two},
            {add, 5, two},
            {subtract, 5, two},
            {maximum, 5, one},
            {maximum, 5, add_constant(0)},
            {next_pow2, 4},
            {ceil_log2, 5},
            {square_root, 5},
            {shift_left, 5, one},
            {triangle, 5},
            {pad_unaligned, 5, eight, two},
            {pad_unaligned, 6, eight, four},
            {pad_unaligned, 6, four, two},
            {pad_unaligned, 6, add_constant(16), two}};
  const bool has_fractions = std::ranges::any_of(problem_.atoms, [&](const Atom& atom) {
    return !all_whole(Values(atom.values).first(problem_.target.size()));
  });
  if (has_fractions) unary_.insert(unary_.end(), {{ceil_divide, 2, one}, {floor_divide, 2, one}});
  for (const double value : {2, 4, 8}) add_constant_rules(value, 4);
  for (const double value : {3, 16, 32, 64}) add_constant_rules(value, 5);
  for (const double value : {5, 128, 256, 512, 1024}) add_constant_rules(value, 6);
  for (const double value : {6, 7, 10, 12, 100, 1000, 2048, 4096}) add_constant_rules(value, 7);
}

void Terms::add_constant_rules(double value, int cost) {
  const TermId term = add_constant(value);
  for (const Operation usual : {align_up, ceil_divide, floor_divide, modulo}) {
    unary_.push_back({usual, cost, term});
  }
  for (const Operation rarer : {multiply, minimum, maximum}) {
    unary_.push_back({rarer, cost + 1, term});
  }
  for (const Operation rare : {add, subtract, align_down, last_chunk}) {
    unary_.push_back({rare, cost + 2, term});
  }
}

void Terms::add_index_rules(TermId index) {
  binary_.insert(binary_.end(),
                 {{chunk, 4, 0, index}, {remaining, 5, 0, index}, {share, 5, 0, index}});
  unary_.insert(unary_.end(), {{shift_right, 6, index}, {shift_right_up, 6, index}});
  for (const double value : problem_.constants) {
    const TermId size = add_constant(value);
    unary_.insert(unary_.end(), {{chunk, 5, size, index}, {remaining, 6, size, index}});
  }
}

void Terms::choose_screen() {
  // Neighbours in the target's order are the hardest to put in order by chance.
  const auto order = rising_order(problem_.target);
  std::vector<std::size_t> starts{0};
  for (std::size_t at = 1; at < order.size(); ++at) {
    if (problem_.target[order[at]] != problem_.target[order[at - 1]]) starts.push_back(at);
  }
  starts.push_back(order.size());
  const std::size_t n_steps = starts.size() - 2;
  const auto member = [&](std::size_t group, std::size_t turn) {
    return order[starts[group] + turn % (starts[group + 1] - starts[group])];
  };
  for (std::size_t turn = 0; n_steps > 0 && turn < screen_size; ++turn) {
    const std::size_t step = (n_steps / 2 + turn * 263) % n_steps;
    screen_[2 * turn] = member(step, turn * 269);
    screen_[2 * turn + 1] = member(step + 1, turn * 271);
  }
}

std::size_t Terms::enumerate(Goal& goal) {
  for (int cost = 1; cost <= std::min(deepest_level, solutions_.max_cost()) && !exhausted();
       ++cost) {
    enumerate_level(cost, goal);
    goal.finish_level();
    if (!solutions_.empty()) max_work_ = std::min(max_work_, 2 * work_ + grace_work);
  }
  return work_;
}

void Terms::enumerate_level(int cost, Goal& goal) {
  for (const TermId atom : atoms_) {
    if (terms_[atom].cost != cost || !is_new(atom)) continue;
    levels_[cost].push_back(atom);
    goal.consider(atom, true);
  }
  for (const Rule& rule : binary_) {
    for (int left = cost - rule.cost - 1; left > 0; --left) {
      combine_levels(rule, left, cost - rule.cost - left, goal);
    }
  }
  for (int inner = cost - 1; inner > 0; --inner) {
    const auto rules = std::ranges::equal_range(unary_, cost - inner, {}, &Rule::cost);
    for (const TermId a : levels_[inner]) {
      if (exhausted() || rules.empty()) break;
      for (const Rule& rule : rules)
        try_term({Kind::applied, rule.operation, cost, a, rule.b, rule.c}, goal);
    }
  }
}

void Terms::combine_levels(const Rule& rule, int left_cost, int right_cost, Goal& goal) {
  const bool symmetric = commutes(rule.operation);
  if (symmetric && left_cost < right_cost) return;
  const int cost = rule.cost + left_cost + right_cost;
  // The dearer level is the larger. Going through it only once keeps the other in the cache.
  for (const TermId dear : levels_[std::max(left_cost, right_cost)]) {
    if (exhausted()) return;
    for (const TermId cheap : levels_[std::min(left_cost, right_cost)]) {
      const auto [a, b] = left_cost < right_cost ? std::pair{cheap, dear} : std::pair{dear, cheap};
      if (symmetric && left_cost == right_cost && b < a) continue;
      try_term({Kind::applied, rule.operation, cost, a, b, rule.c}, goal);
    }
  }
}

void Terms::try_term(const Term& term, Goal& goal) {
  const bool keep = terms_.size() < problem_.max_kept;
  ++work_;
  if (!keep && !passes_screen(term)) return;
  work_ += full_term_work;
  const auto id = static_cast<TermId>(terms_.size());
  terms_.push_back(term);
  if (append_values(term) && (!keep || is_new(id))) {
    goal.consider(id, keep);
    if (keep) {
      remember_screened(id);
      return levels_[term.cost].push_back(id);
    }
  }
  terms_.pop_back();
  values_.resize(id * n_rows_);
}

bool Terms::passes_screen(const Term& term) const {
  std::array<double, 2 * screen_size> values;
  const double *a = screened_[term.a].data(), *b = screened_[term.b].data(),
               *c = screened_[term.c].data();
  double direction = 0;
  for (std::size_t start = 0; start < values.size(); start += 2 * screen_stage) {
    apply_to_rows(term.operation, a + start, b + start, c + start, &values[start],
                  2 * screen_stage);
    if (start == 0) direction = values[1] - values[0];
    bool agrees = true;
    for (std::size_t at = start; at < start + 2 * screen_stage; at += 2) {
      agrees &= (values[at + 1] - values[at]) * direction > 0;
    }
    if (!agrees) return false;
  }
  return true;
}

// Returns whether the term is defined on all samples, and varies.
bool Terms::append_values(const Term& term) {
  values_.resize(values_.size() + n_rows_);
  const std::span values = std::span(values_).last(n_rows_);
  apply_to_rows(term.operation, column(term.a), column(term.b), column(term.c), values.data(),
                n_rows_);
  // Adding zero turns -0 into 0, which then hashes alike.
  for (double& value : values) value = std::abs(value) < max_exact ? value + 0.0 : undefined;
  const std::span samples = values.first(problem_.target.size());
  return std::ranges::none_of(samples, [](double value) { return std::isnan(value); }) &&
         std::ranges::any_of(samples, [&](double value) { return value != samples[0]; });
}

void Terms::remember_screened(TermId term) {
  std::ranges::transform(screen_, screened_.emplace_back().begin(),
                         [&](std::size_t row) { return column(term)[row]; });
}

bool Terms::is_new(TermId term) {
  std::uint64_t hash = 0;
  for (const double value : samples_and_probes(term)) {
    hash = (std::rotl(hash, 29) ^ std::rotl(std::bit_cast<std::uint64_t>(value), 32)) *
           0x9E3779B97F4A7C15;
  }
  return seen_.insert(hash).second;
}

Node Terms::formula(TermId id) const {
  const Term& term = terms_[id];
  if (term.kind == Kind::atom) return {"atom", static_cast<double>(term.a), {}};
  if (term.kind == Kind::constant) return constant(*column(id));
  return {operation_names[static_cast<std::size_t>(term.operation)],
          0,
          {formula(term.a), formula(term.b), formula(term.c)}};
}

}  // namespace pimfast::learn
