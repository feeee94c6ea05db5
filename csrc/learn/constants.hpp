// What a constant adds to the cost of a formula. Programs favour round numbers.
#pragma once

#include <span>

namespace pimfast::learn {

// 0 for 0 and 1, 1 for a power of two, and more with each significant digit.
int constant_cost(double value);

int scale_cost(double factor);
int offset_cost(double offset);

// The round numbers from `low` to `high`, in rising order. All are at least 2.
std::span<const double> round_numbers(double low, double high);

// The cheapest whole number from `low` to `high`, which are whole.
double roundest(double low, double high);

}  // namespace pimfast::learn
