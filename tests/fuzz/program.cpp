// Fuzzes the program verifier, and runs whatever it accepts. A batch, a single row and a plain
// reference must then agree.
#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <optional>
#include <vector>

#include "evaluate/batch.hpp"
#include "evaluate/interpreter.hpp"

namespace fuzz {

using namespace pimfast::evaluate;

constexpr std::size_t kMaxSteps = 20'000;
constexpr std::size_t kDistinctRows = 3;
constexpr double kNoWeights[kMaxWeights] = {};

struct TooLong {};

// Mostly small numbers, since loops over others are too long to follow.
double take_number(FuzzedDataProvider& bytes) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const int choice = bytes.ConsumeIntegral<std::uint8_t>();
  if (choice < 200) return (choice - 20) % 24 * 0.5;
  if (choice < 240)
    return bytes.PickValueInArray({300.0, 0x1p31, 1e300, kInfinity, -kInfinity, kNaN});
  return std::bit_cast<double>(bytes.ConsumeIntegral<std::uint64_t>());
}

std::vector<double> take_numbers(FuzzedDataProvider& bytes, std::size_t count) {
  std::vector<double> numbers(count);
  for (double& number : numbers) number = take_number(bytes);
  return numbers;
}

// Mostly one of the values so far, so that many programs get past the verifier.
ValueId take_value(FuzzedDataProvider& bytes, const Program& program) {
  const ValueId choice = bytes.ConsumeIntegral<std::uint8_t>();
  if (choice >= 250 || program.n_values() == 0) return bytes.ConsumeIntegral<ValueId>();
  return static_cast<ValueId>(program.n_values() - 1 - choice % program.n_values());
}

Program take_program(FuzzedDataProvider& bytes) {
  const auto up_to = [&](int most) { return bytes.ConsumeIntegralInRange(0, most); };
  Program program;
  program.constants = take_numbers(bytes, up_to(5));
  program.n_inputs = up_to(3);
  for (int n = up_to(2); n > 0; --n) program.tables.push_back(take_numbers(bytes, up_to(5)));
  for (int n = up_to(60); n > 0; --n) {
    const int last = static_cast<int>(Opcode::sum);
    const int choice = up_to(last + 7);  // One that nothing closes, and more loops and sums.
    Instruction instruction{static_cast<Opcode>(choice <= last + 1 ? choice : last - choice % 2),
                            {}};
    for (ValueId& operand : instruction.operands) operand = take_value(bytes, program);
    if (instruction.opcode == Opcode::lookup) instruction.operands[1] = up_to(2);
    program.instructions.push_back(instruction);
  }
  for (int n = up_to(3); n > 0; --n) program.outputs.push_back(take_value(bytes, program));
  return program;
}

// Runs the instructions as they stand, one value at a time.
class Reference {
 public:
  Reference(const Program& program, const double* inputs) : program_(program) {
    values_ = program.constants;
    values_.insert(values_.end(), inputs, inputs + program.n_inputs);
    values_.resize(program.n_values());
    run(0, 1);
  }

  double output(std::size_t number) const { return values_[program_.outputs[number]]; }

 private:
  // Runs up to the sum that closes the current loop, and returns its position.
  std::size_t run(std::size_t at, double iterations) {
    for (; at < program_.instructions.size(); ++at) {
      if (++steps_ > kMaxSteps) throw TooLong();
      const auto& [opcode, operands] = program_.instructions[at];
      if (opcode == Opcode::sum) break;
      double in[kMaxOperands] = {};
      for (std::size_t n = 0; n < operand_count(opcode); ++n) in[n] = values_[operands[n]];
      if (opcode == Opcode::loop) {
        at = run_loop(at, std::ceil(std::max(in[0], 0.0)), iterations);
      } else if (opcode == Opcode::lookup) {
        const std::vector<double>& table = program_.tables[operands[1]];
        result(at) = table_entry(table.data(), table.size(), in[0]);
      } else {
        result(at) = compute(opcode, in[0], in[1], in[2], in[3], kNoWeights);
      }
    }
    return at;
  }

  std::size_t run_loop(std::size_t start, double count, double enclosing) {
    std::size_t end = start;
    for (int depth = 1; depth > 0;) {
      const Opcode opcode = program_.instructions[++end].opcode;
      depth += (opcode == Opcode::loop) - (opcode == Opcode::sum);
    }
    const bool is_allowed = count * enclosing <= kMaxIterations;
    double sum = is_allowed ? 0 : kNaN;
    for (double index = 0; is_allowed && index < count; ++index) {
      result(start) = index;
      run(start + 1, count * enclosing);
      sum += values_[program_.instructions[end].operands[0]];
    }
    result(end) = sum;
    return end;
  }

  double& result(std::size_t position) { return values_[program_.first_computed() + position]; }

  const Program& program_;
  std::vector<double> values_;
  std::size_t steps_ = 0;
};

void require_equal(double a, double b) {
  if (a != b && !(std::isnan(a) && std::isnan(b))) std::abort();
}

void check_results(const Program& program, const Schedule& schedule, FuzzedDataProvider& bytes) {
  const std::size_t width = program.n_inputs;
  const std::vector<double> distinct = take_numbers(bytes, kDistinctRows * width);
  std::vector<Reference> expected;
  for (std::size_t row = 0; row < kDistinctRows; ++row) {
    expected.emplace_back(program, distinct.data() + row * width);
    require_equal(evaluate_one(schedule, distinct.data() + row * width, nullptr),
                  expected[row].output(0));
  }

  const std::size_t n_rows = bytes.PickValueInArray({1, 3, 40, 259});
  std::vector<double> rows(n_rows * width), outputs(n_rows * program.outputs.size());
  for (std::size_t n = 0; n < rows.size(); ++n) rows[n] = distinct[n % distinct.size()];
  std::vector<Column> columns;
  for (std::size_t input = 0; input < width; ++input) {
    const auto stride_B = static_cast<std::ptrdiff_t>(width * sizeof(double));
    columns.push_back({reinterpret_cast<char*>(&rows[input]), stride_B, ElementType::float64});
  }
  evaluate_batch(schedule, {columns, n_rows, outputs.data()}, {kBaselineKernels});
  for (std::size_t n = 0; n < outputs.size(); ++n) {
    require_equal(outputs[n], expected[n % n_rows % kDistinctRows].output(n / n_rows));
  }
}

}  // namespace fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider bytes(data, size);
  const auto program = fuzz::take_program(bytes);
  std::optional<fuzz::Schedule> schedule;
  try {
    schedule.emplace(program);
  } catch (const std::invalid_argument&) {
    return 0;
  }
  try {
    fuzz::check_results(program, *schedule, bytes);
  } catch (const fuzz::TooLong&) {
    return 0;  // Loops may run 2^30 times, which is right but too slow to fuzz.
  }
  return 0;
}
