#include "learn/constants.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <vector>

#include "learn/operations.hpp"

namespace pimfast::learn {
namespace {

constexpr int fraction_cost = 8;

int digits_cost(std::uint64_t digits) {
  int cost = 1;
  for (std::uint64_t reach = 1; reach < digits; reach *= 3) ++cost;
  return cost;
}

std::vector<double> all_round_numbers() {
  std::vector<double> numbers;
  for (const double base : {2.0, 10.0}) {
    for (double power = 1; power < 0x1p44; power *= base) {
      for (int digits = 1; digits <= 25; ++digits) numbers.push_back(digits * power);
    }
  }
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  numbers.erase(numbers.begin());
  return numbers;
}

}  // namespace

int constant_cost(double value) {
  if (!is_whole(value)) return fraction_cost;
  const auto whole = static_cast<std::uint64_t>(std::abs(value));
  if (whole <= 1) return 0;
  std::uint64_t decimal = whole;
  while (decimal % 10 == 0) decimal /= 10;
  return std::min(digits_cost(whole >> std::countr_zero(whole)), digits_cost(decimal) + 1);
}

int scale_cost(double factor) { return constant_cost(factor) + (factor < 0 ? 1 : 0); }

int offset_cost(double offset) {
  return offset == 0 ? 0 : 2 + constant_cost(offset) + (offset < -1 ? 1 : 0);
}

std::span<const double> round_numbers(double low, double high) {
  static const std::vector<double> numbers = all_round_numbers();
  const auto first = std::ranges::lower_bound(numbers, low);
  return {first, std::upper_bound(first, numbers.end(), high)};
}

double roundest(double low, double high) {
  if (high < 0) return -roundest(-high, -low);
  if (low <= 1) return std::max(low, 0.0);
  const auto candidates = round_numbers(low, high);
  return candidates.empty() ? low : std::ranges::min(candidates, {}, constant_cost);
}

}  // namespace pimfast::learn
