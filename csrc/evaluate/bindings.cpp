#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <utility>

#include "evaluate/arrow.hpp"
#include "evaluate/batch.hpp"
#include "evaluate/dispatch.hpp"
#include "evaluate/interpreter.hpp"
#include "evaluate/promotion.hpp"
#include "evaluate/signals.hpp"

namespace py = pybind11;
using namespace pimfast::evaluate;

namespace {

using NamedInstruction = std::pair<std::string, std::vector<ValueId>>;

Schedule make_schedule(std::vector<double> constants, std::size_t n_inputs,
                       const std::vector<NamedInstruction>& instructions,
                       std::vector<std::vector<double>> tables, std::vector<ValueId> outputs) {
  Program program{std::move(constants), n_inputs, {}, std::move(tables), std::move(outputs)};
  for (const auto& [name, operands] : instructions) {
    const Opcode opcode = opcode_named(name);
    if (operands.size() != operand_count(opcode) + (opcode == Opcode::lookup)) {
      throw std::invalid_argument(name + " has the wrong number of operands");
    }
    program.instructions.push_back({opcode, {}});
    std::ranges::copy(operands, program.instructions.back().operands.begin());
  }
  return Schedule(std::move(program));
}

// NumPy's names of the types, which are also those of ElementType.
constexpr const char* kTypeNames[] = {
#define X(name, ...) #name,
    PIMFAST_NUMBER_TYPES(X)
#undef X
};

// Returns nothing unless an array holds numbers that can be read in place, in one dimension.
std::optional<ElementType> element_type(const py::array& array) {
  const py::dtype type = array.dtype();
  const bool is_aligned = array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_;
  if (array.ndim() != 1 || !is_aligned || (type.byteorder() != '=' && type.byteorder() != '|')) {
    return std::nullopt;
  }
  const char kind = type.kind();
  const py::ssize_t size_B = type.itemsize();
#define X(name, Element, letter) \
  if (kind == #name[0] && size_B == sizeof(Element)) return ElementType::name;
  PIMFAST_NUMBER_TYPES(X)
#undef X
  return std::nullopt;
}

Column as_column(const py::array& array, std::int64_t n_categories, py::ssize_t n_rows) {
  const auto type = element_type(array);
  if (!type || (array.size() != n_rows && array.size() != 1)) {
    throw std::invalid_argument("a column must hold one aligned number, or one for each row");
  }
  return {static_cast<const char*>(array.data()), array.size() == 1 ? 0 : array.strides(0), *type,
          n_categories};
}

using Outputs = py::array_t<double, py::array::c_style>;
using Dictionary = py::array_t<std::int32_t, py::array::c_style>;

// A column of a frame, which keeps what it reads alive.
struct StoredColumn {
  StoredColumn(py::object source, const std::vector<std::string>& words, Dictionary entries)
      : values(std::move(source)), dictionary(std::move(entries)) {
    const std::span positions(dictionary.data(), static_cast<std::size_t>(dictionary.size()));
    if (py::isinstance<py::array>(values)) {
      column = as_column(values, std::ssize(words), py::len(values));
      column->dictionary = positions;
      n_rows = py::len(values);
      return;
    }
    const py::capsule stream = values.attr("__arrow_c_stream__")();
    arrow = std::make_unique<ArrowColumn>(stream.get_pointer(), words, positions);
    if (arrow->first_chunk()) column = *arrow->first_chunk();
    n_rows = arrow->n_rows();
  }

  py::object values;
  Dictionary dictionary;
  std::unique_ptr<ArrowColumn> arrow;
  std::optional<Column> column;
  std::size_t n_rows;
};

void without_gil(const std::function<void()>& work) {
  const py::gil_scoped_release unlocked;
  work();
}

std::unique_ptr<Promotion> make_promotion(py::function compile, double compile_s) {
  const auto entry_for = [compile = std::move(compile)](const Promotion::Kinds& kinds) {
    py::list named;
    for (const auto& [type, n_categories] : kinds) {
      named.append(py::make_tuple(kTypeNames[static_cast<int>(type)], n_categories));
    }
    const auto [address, least_rows] = compile(named).cast<std::pair<std::uintptr_t, size_t>>();
    return BlockEntry{reinterpret_cast<decltype(BlockEntry::run)>(address), least_rows};
  };
  return std::make_unique<Promotion>(entry_for, compile_s);
}

py::array_t<double> run(const Schedule& schedule, const std::vector<py::object>& sources,
                        const std::vector<std::int64_t>& n_categories, py::ssize_t n_rows,
                        std::size_t n_threads, Promotion* promotion, std::size_t instruction_set,
                        const std::optional<Outputs>& out) {
  std::vector<Column> columns;
  for (std::size_t n = 0; n < sources.size(); ++n) {
    if (py::isinstance<py::array>(sources[n])) {
      columns.push_back(as_column(sources[n], n_categories.at(n), n_rows));
      continue;
    }
    const auto& stored = sources[n].cast<const StoredColumn&>();
    if (std::cmp_not_equal(stored.n_rows, n_rows)) throw std::invalid_argument("rows are missing");
    columns.push_back(stored.column.value());
  }
  const py::ssize_t n_outputs = std::ssize(schedule.program.outputs);
  Outputs outputs = out ? *out : Outputs({n_outputs, n_rows});
  if (outputs.size() != n_outputs * n_rows) throw std::invalid_argument("out has the wrong size");
  const Batch batch{columns, static_cast<std::size_t>(n_rows), outputs.mutable_data()};
  const BatchOptions options{
      *supported_kernels().at(instruction_set), n_threads, {}, raise_pending_signal};
  if (promotion) {
    promotion->evaluate(schedule, batch, options, without_gil);
  } else {
    without_gil([&] { evaluate_batch(schedule, batch, options); });
  }
  return outputs;
}

// The shortest way from NumPy's arrays to a program's one output.
struct PlainRunner {
  // A column is an array of `n_rows`, or a float. Returns None for what needs a closer look.
  py::object operator()(const py::list& sources, py::ssize_t n_rows, std::size_t n_threads) const {
    union Scalar {
      double real;
      std::int32_t whole;
    };
    std::vector<Scalar> scalars(n_categories.size());
    std::vector<Column> columns(n_categories.size());
    for (std::size_t n = 0; n < columns.size(); ++n) {
      const py::handle source = sources[n];
      Column& column = columns[n];
      if (PyFloat_CheckExact(source.ptr())) {
        const double real = scalars[n].real = PyFloat_AS_DOUBLE(source.ptr());
        const bool is_whole = !std::signbit(real) && real <= INT32_MAX && real == std::floor(real);
        if (is_whole) scalars[n].whole = static_cast<std::int32_t>(real);
        column = {reinterpret_cast<const char*>(&scalars[n]), 0,
                  is_whole ? ElementType::int32 : ElementType::float64, n_categories[n]};
        continue;
      }
      const auto array = py::reinterpret_borrow<py::array>(source);
      const auto type = element_type(array);
      if (!type || array.size() != n_rows) return py::none();
      column = {static_cast<const char*>(array.data()), array.strides(0), *type, n_categories[n]};
      if (column.n_categories > 0 && *type <= ElementType::float32) return py::none();
    }
    Outputs outputs(n_rows);
    try {
      promotion.evaluate(schedule, {columns, static_cast<size_t>(n_rows), outputs.mutable_data()},
                         {*supported_kernels().front(), n_threads, {}, raise_pending_signal},
                         without_gil);
    } catch (const UnknownCode&) {
      return py::none();
    }
    return outputs;
  }

  const Schedule& schedule;
  Promotion& promotion;
  std::vector<std::int64_t> n_categories;
};

py::array_t<double> run_in_turn(const Schedule& schedule, const std::vector<py::array>& arrays,
                                const std::vector<int>& fed_by, py::ssize_t n_rows) {
  std::vector<Column> columns;
  for (const py::array& array : arrays) columns.push_back(as_column(array, 0, n_rows));
  py::array_t<double> outputs({std::ssize(schedule.program.outputs), n_rows});
  const Batch batch{columns, static_cast<std::size_t>(n_rows), outputs.mutable_data()};
  {
    const py::gil_scoped_release unlocked;
    evaluate_in_turn(schedule, batch, fed_by,
                     {*supported_kernels().front(), 1, {}, raise_pending_signal});
  }
  return outputs;
}

double run_one(const void* schedule, const double* inputs, double* outputs) noexcept {
  return evaluate_one(*static_cast<const Schedule*>(schedule), inputs, outputs);
}

// One row, without the GIL and with an eye on Ctrl-C: loops can make it take seconds.
std::vector<double> run_row(const Schedule& schedule, const std::vector<double>& inputs,
                            std::uintptr_t row_entry) {
  if (inputs.size() != schedule.program.n_inputs) throw std::invalid_argument("inputs are missing");
  std::vector<double> outputs(schedule.program.outputs.size());
  const py::gil_scoped_release unlocked;
  if (row_entry) {
    Tasks tasks(1, raise_pending_signal);
    Watch watch{tasks};
    reinterpret_cast<RowEntry>(row_entry)(&watch, inputs.data(), outputs.data());
    if (watch.reason_to_stop) std::rethrow_exception(watch.reason_to_stop);
    return outputs;
  }
  std::vector<Column> columns;
  for (const double& input : inputs) {
    columns.push_back({reinterpret_cast<const char*>(&input), 0, ElementType::float64, 0});
  }
  evaluate_batch(schedule, {columns, 1, outputs.data()},
                 {*supported_kernels().front(), 1, {}, raise_pending_signal});
  return outputs;
}

using EventRow = std::tuple<int, int, int, double, double>;

std::vector<EventRow> rows_of(const Recording& recording) {
  std::vector<EventRow> rows;
  for (const auto& [kind, label, queue, start, end] : recording.events) {
    rows.emplace_back(static_cast<int>(kind), label, queue, start, end);
  }
  return rows;
}

std::pair<double, std::vector<EventRow>> play(const py::array_t<double, py::array::c_style>& jobs,
                                              int n_queues, std::size_t limit) {
  if (jobs.ndim() != 2 || jobs.shape(1) != sizeof(ListedJob) / sizeof(double)) {
    throw std::invalid_argument("each job needs a row of six values");
  }
  Recording recording{limit};
  const std::span listed(reinterpret_cast<const ListedJob*>(jobs.data()), jobs.shape(0));
  const double elapsed = play_jobs(listed, n_queues, recording);
  return {elapsed, rows_of(recording)};
}

std::vector<EventRow> record(const Schedule& schedule, const std::vector<double>& inputs,
                             std::size_t limit) {
  Interpreter interpreter(schedule, *supported_kernels().front(), raise_pending_signal);
  for (std::size_t n = 0; n < schedule.program.n_inputs; ++n) {
    interpreter.set_input(n, {&inputs.at(n), true});
  }
  Recording recording{limit};
  interpreter.record_into(recording);
  interpreter.run(1);
  return rows_of(recording);
}

std::map<std::string, std::string> operation_texts() {
#define X(name, n_operands, value) {#name, #value},
  return {PIMFAST_BASIC_OPERATIONS(X)};
#undef X
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  py::register_exception<UnknownCode>(module, "UnknownCode");
  module.def("operation_texts", operation_texts);
  module.def("play_jobs", play);
  module.def("instruction_sets", [] {
    std::vector<std::string> names;
    for (const Kernels* kernels : supported_kernels()) names.emplace_back(kernels->name);
    return names;
  });
  py::class_<StoredColumn>(module, "StoredColumn")
      .def(py::init<py::object, const std::vector<std::string>&, Dictionary>())
      .def("__bool__", [](const StoredColumn& stored) { return stored.column.has_value(); });
  module.def("helpers", native_helpers);
  module.attr("CLOCKS_PER_QUEUE") = static_cast<int>(PIMFAST_CLOCKS_PER_QUEUE);
  module.attr("TIMELINE_STATE") = kTimelineState;
  py::class_<Promotion>(module, "Promotion").def(py::init(&make_promotion));
  py::class_<PlainRunner>(module, "PlainRunner")
      .def(py::init<const Schedule&, Promotion&, std::vector<std::int64_t>>(),
           py::keep_alive<1, 2>(), py::keep_alive<1, 3>())
      .def("run", &PlainRunner::operator());
  py::class_<Schedule>(module, "Schedule")
      .def(py::init(&make_schedule))
      .def("run", run, py::arg("columns"), py::arg("n_categories"), py::arg("n_rows"),
           py::arg("n_threads"), py::arg("promotion") = nullptr, py::arg("instruction_set") = 0,
           py::arg("out").noconvert() = py::none())
      .def("run_in_turn", run_in_turn)
      .def("run_row", run_row)
      .def("record", record)
      .def("single_entry", [](const Schedule& schedule) {
        return std::pair(reinterpret_cast<std::uintptr_t>(&run_one),
                         reinterpret_cast<std::uintptr_t>(&schedule));
      });
}
