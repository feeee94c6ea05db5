// The cheapest path through the states that a sequence of operations can take.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "evaluate/kernels.hpp"
#include "evaluate/schedule.hpp"

namespace pimfast::place {

// An input of the program. It has one value, or one for each step, state or configuration.
struct Input {
  enum class By { step, state, configuration };

  By by;
  std::span<const double> values;
};

struct Sequence {
  // Its outputs are, for each move: the time, the energy, and the state that follows. A move whose
  // time or energy is NaN cannot be made.
  const evaluate::Schedule& schedule;
  std::vector<Input> inputs;
  std::size_t n_steps, n_states, n_configurations;
  std::size_t first_state;
};

struct Route {
  std::size_t configuration;
  // For each step: the state before it, and its move.
  std::vector<std::uint32_t> states, moves;
};

// The moves that a route may use. Of equal ones the first wins.
using Moves = std::vector<std::uint32_t>;

struct RouteOptions {
  const evaluate::Kernels& kernels;
  double time_weight, energy_weight;
  std::size_t n_threads = 1;
  std::function<void()> poll = {};  // See evaluate::Tasks.
};

// Returns a route for each set of moves, if there is one. It stays in one configuration.
std::vector<std::optional<Route>> cheapest_routes(const Sequence& sequence,
                                                  const std::vector<Moves>& allowed,
                                                  const RouteOptions& options);

}  // namespace pimfast::place
