#include "place/routes.hpp"

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "evaluate/interpreter.hpp"
#include "evaluate/workers.hpp"

namespace pimfast::place {
namespace {

using evaluate::kBlockLanes;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::size_t kOutputsPerMove = 3;
constexpr std::uint32_t kNone = std::numeric_limits<std::uint32_t>::max();

struct Move {
  double cost;
  std::uint32_t following;
};

// The moves of a block of steps. Those of a state are computed once a route reaches it.
class MoveTable {
 public:
  MoveTable(const Sequence& sequence, const RouteOptions& options, evaluate::Tasks& tasks)
      : sequence_(sequence),
        options_(options),
        interpreter_(sequence.schedule, options.kernels, [&tasks] { tasks.checkpoint(); }),
        n_moves_(sequence.schedule.program.outputs.size() / kOutputsPerMove),
        moves_(sequence.n_states) {}

  void begin_block(std::size_t configuration, std::size_t first_step) {
    configuration_ = configuration;
    first_step_ = first_step;
    for (std::vector<Move>& moves : moves_) moves.clear();
  }

  const Move* moves_from(std::size_t state, std::size_t step) {
    if (moves_[state].empty()) compute(state);
    return &moves_[state][(step - first_step_) * n_moves_];
  }

 private:
  void compute(std::size_t state) {
    const std::size_t n_lanes = std::min(kBlockLanes, sequence_.n_steps - first_step_);
    for (std::size_t n = 0; n < sequence_.inputs.size(); ++n) {
      const auto& [by, values] = sequence_.inputs[n];
      const std::size_t positions[] = {first_step_, state, configuration_};
      const bool is_single = values.size() == 1;
      interpreter_.set_input(n, {&values[is_single ? 0 : positions[static_cast<int>(by)]],
                                 is_single || by != Input::By::step});
    }
    interpreter_.run(n_lanes);
    moves_[state].resize(n_lanes * n_moves_);
    const auto n_states = static_cast<double>(sequence_.n_states);
    for (std::size_t move = 0; move < n_moves_; ++move) {
      const evaluate::Lanes time = interpreter_.output(kOutputsPerMove * move),
                            energy = interpreter_.output(kOutputsPerMove * move + 1),
                            following = interpreter_.output(kOutputsPerMove * move + 2);
      for (std::size_t lane = 0; lane < n_lanes; ++lane) {
        const double cost =
            options_.time_weight * time[lane] + options_.energy_weight * energy[lane];
        const bool exists = following[lane] >= 0 && following[lane] < n_states;
        moves_[state][lane * n_moves_ + move] =
            exists ? Move{cost, static_cast<std::uint32_t>(following[lane])} : Move{kInfinity, 0};
      }
    }
  }

  const Sequence& sequence_;
  const RouteOptions& options_;
  evaluate::Interpreter interpreter_;
  const std::size_t n_moves_;
  std::vector<std::vector<Move>> moves_;  // For each state.
  std::size_t configuration_ = 0, first_step_ = 0;
};

// The cheapest way into each state that the steps so far can reach.
class Front {
 public:
  Front(const Sequence& sequence, const Moves& allowed, bool remembers)
      : allowed_(allowed), remembers_(remembers), places_(sequence.n_states, kNone) {
    arrivals_.push_back({0, static_cast<std::uint32_t>(sequence.first_state), kNone, 0});
  }

  void advance(MoveTable& table, std::size_t step) {
    const std::size_t end = arrivals_.size();
    for (auto from = static_cast<std::uint32_t>(first_); from < end; ++from) {
      const Move* moves = table.moves_from(arrivals_[from].state, step);
      for (const std::uint32_t move : allowed_) {
        const Arrival arrival{arrivals_[from].cost + moves[move].cost, moves[move].following, from,
                              move};
        if (!(arrival.cost < kInfinity)) continue;
        if (std::uint32_t& place = places_[arrival.state]; place == kNone) {
          place = static_cast<std::uint32_t>(arrivals_.size());
          arrivals_.push_back(arrival);
        } else if (arrival.cost < arrivals_[place].cost) {
          arrivals_[place] = arrival;
        }
      }
    }
    for (std::size_t n = end; n < arrivals_.size(); ++n) places_[arrivals_[n].state] = kNone;
    first_ = end;
  }

  void end_block() {
    if (remembers_) return;
    arrivals_.erase(arrivals_.begin(), arrivals_.begin() + static_cast<std::ptrdiff_t>(first_));
    first_ = 0;
  }

  double least_cost() const { return first_ < arrivals_.size() ? cheapest().cost : kInfinity; }

  Route route(std::size_t configuration) const {
    Route route{configuration, {}, {}};
    for (Arrival at = cheapest(); at.from != kNone; at = arrivals_[at.from]) {
      route.states.push_back(arrivals_[at.from].state);
      route.moves.push_back(at.move);
    }
    std::ranges::reverse(route.states);
    std::ranges::reverse(route.moves);
    return route;
  }

 private:
  struct Arrival {
    double cost;
    std::uint32_t state, from, move;
  };

  const Arrival& cheapest() const {
    return *std::ranges::min_element(std::span(arrivals_).subspan(first_), {}, &Arrival::cost);
  }

  const Moves& allowed_;
  const bool remembers_;
  std::vector<Arrival> arrivals_;  // Those of the last step begin at `first_`.
  std::size_t first_ = 0;
  std::vector<std::uint32_t> places_;  // For each state, its arrival in the step under way.
};

void walk(const Sequence& sequence, std::size_t configuration, MoveTable& table,
          std::span<Front> fronts, evaluate::Tasks& tasks) {
  for (std::size_t first = 0; first < sequence.n_steps; first += kBlockLanes) {
    tasks.checkpoint();
    table.begin_block(configuration, first);
    for (Front& front : fronts) {
      const std::size_t end = std::min(first + kBlockLanes, sequence.n_steps);
      for (std::size_t step = first; step < end; ++step) front.advance(table, step);
      front.end_block();
    }
  }
}

void verify(const Sequence& sequence, const std::vector<Moves>& allowed) {
  const evaluate::Program& program = sequence.schedule.program;
  const std::size_t lengths[] = {sequence.n_steps, sequence.n_states, sequence.n_configurations};
  bool fits =
      sequence.inputs.size() == program.n_inputs && sequence.first_state < sequence.n_states;
  for (const auto& [by, values] : sequence.inputs) {
    fits &= values.size() == 1 || values.size() == lengths[static_cast<int>(by)];
  }
  for (const Moves& moves : allowed) {
    for (const std::size_t move : moves) fits &= move < program.outputs.size() / kOutputsPerMove;
  }
  if (!fits) throw std::invalid_argument("the sequence does not match its program");
}

}  // namespace

// The costs alone choose the configuration, so only the winner's path needs memory.
std::vector<std::optional<Route>> cheapest_routes(const Sequence& sequence,
                                                  const std::vector<Moves>& allowed,
                                                  const RouteOptions& options) {
  verify(sequence, allowed);
  std::vector<std::vector<double>> costs(allowed.size(),
                                         std::vector(sequence.n_configurations, kInfinity));
  evaluate::Tasks tasks(sequence.n_configurations, options.poll);
  tasks.run(options.n_threads, [&] {
    MoveTable table(sequence, options, tasks);
    while (const auto configuration = tasks.take()) {
      std::vector<Front> fronts;
      for (const Moves& moves : allowed) fronts.emplace_back(sequence, moves, false);
      walk(sequence, *configuration, table, fronts, tasks);
      for (std::size_t n = 0; n < fronts.size(); ++n) {
        costs[n][*configuration] = fronts[n].least_cost();
      }
    }
  });

  std::vector<std::optional<Route>> routes(allowed.size());
  MoveTable table(sequence, options, tasks);
  for (std::size_t n = 0; n < allowed.size(); ++n) {
    const auto least = std::ranges::min_element(costs[n]);
    if (least == costs[n].end() || *least == kInfinity) continue;
    const auto configuration = static_cast<std::size_t>(least - costs[n].begin());
    Front front(sequence, allowed[n], true);
    walk(sequence, configuration, table, {&front, 1}, tasks);
    routes[n] = front.route(configuration);
  }
  return routes;
}

}  // namespace pimfast::place
