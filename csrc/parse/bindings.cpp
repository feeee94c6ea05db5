#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <memory>

#include "parse/log_parser.hpp"

namespace py = pybind11;
using namespace pimfast::parse;

namespace {

// Logs may hold bytes that are not UTF-8; they become `\xNN`.
py::str to_text(std::string_view bytes) {
  PyObject* text = PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace");
  if (!text) throw py::error_already_set();
  return py::reinterpret_steal<py::str>(text);
}

py::list to_texts(const Names& names) {
  py::list texts;
  for (const std::string& text : names.texts()) texts.append(to_text(text));
  return texts;
}

// Hands a buffer over to NumPy, as a flat array of `Element`.
template <typename Element, typename T>
py::array_t<Element> adopt(Buffer<T>& buffer) {
  auto owned = std::make_unique<Buffer<T>>(std::move(buffer));
  const auto size = static_cast<py::ssize_t>(owned->size() * sizeof(T) / sizeof(Element));
  const auto* data = reinterpret_cast<Element*>(owned->data());
  py::capsule owner(owned.get(), [](void* old) { delete static_cast<Buffer<T>*>(old); });
  owned.release();
  return py::array_t<Element>(size, data, owner);
}

py::dict adopt_columns(Table& table) {
  py::dict columns;
  for (std::size_t i = 0; i < table.keys().size(); ++i) {
    columns[to_text(table.keys()[i])] = adopt<double>(table.column(i));
  }
  return columns;
}

py::dict take_log(std::unique_ptr<LogParser>& parser) {
  using namespace py::literals;
  const std::unique_ptr<LogParser> finished = std::move(parser);
  Log& log = finished->log();
  py::list apis, remarks;
  for (const std::string& pairs : log.remarks) remarks.append(to_text(pairs));
  for (const std::string& name : log.apis) apis.append(to_text(name));
  return py::dict("sites"_a = to_texts(log.sites), "region_names"_a = to_texts(log.region_names),
                  "words"_a = to_texts(log.words),
                  "event_sites"_a = adopt<std::int32_t>(log.events.owners()),
                  "arguments"_a = adopt_columns(log.events),
                  "call_events"_a = adopt<std::int32_t>(log.call_events),
                  "call_measurements"_a = adopt_columns(log.call_measurements),
                  "dropped_calls"_a = log.dropped_calls, "simulated"_a = log.simulated.ranges(),
                  "awaited"_a = log.awaited.ranges(), "apis"_a = apis, "remarks"_a = remarks,
                  "marker_names"_a = adopt<std::int32_t>(log.markers.owners()),
                  "parameters"_a = adopt_columns(log.markers),
                  "run_measurements"_a = adopt_columns(log.run_measurements),
                  "runs"_a = adopt<std::int32_t>(log.runs),
                  "repetition_starts"_a = adopt<std::int32_t>(log.repetition_starts));
}

// Owns a parser until it fails or its result is taken, so that Python cannot reach it afterwards.
struct ParserHandle {
  template <typename Action>
  auto use(Action action) {
    if (!parser) throw std::logic_error("the parser is finished");
    try {
      return action(*parser);
    } catch (const ParseError& error) {
      parser.reset();
      const py::str cause = to_text(error.what());
      PyErr_SetObject(PyExc_ValueError, py::make_tuple(error.line, cause).ptr());
      throw py::error_already_set();
    }
  }

  std::unique_ptr<LogParser> parser;
};

void feed(ParserHandle& handle, std::string_view chunk) {
  handle.use([&](LogParser& parser) {
    py::gil_scoped_release unlocked;
    parser.feed(chunk);
  });
}

void add_call(ParserHandle& handle, std::string_view site, const Pairs& arguments,
              const Pairs& measurements, std::int32_t line) {
  handle.use([&](LogParser& parser) { parser.add_call(site, arguments, measurements, line); });
}

void mark_awaited(ParserHandle& handle) {
  handle.use([](LogParser& parser) { parser.log().awaited.set(true, parser.log().call_count()); });
}

py::tuple end_file(ParserHandle& handle) {
  const FileReport report = handle.use([](LogParser& parser) { return parser.end_file(); });
  py::list first;
  for (const Problem& problem : report.warnings.first) {
    first.append(py::make_tuple(problem.line, to_text(problem.cause)));
  }
  return py::make_tuple(report.trace_lines, first, report.warnings.count);
}

}  // namespace

PYBIND11_MODULE(_native, module) {
  module.attr("MAX_LINE_BYTES") = kMaxLineBytes;
  py::class_<ParserHandle>(module, "LogParser")
      .def(py::init([](KeySet numeric_keys, std::optional<KeySet> kept_measurements,
                       std::string call_prefix) {
        return ParserHandle{
            std::make_unique<LogParser>(numeric_keys, kept_measurements, call_prefix)};
      }))
      .def("feed", &feed)
      .def("add_call", &add_call)
      .def("mark_awaited", &mark_awaited)
      .def("end_file", &end_file)
      .def("take_log", [](ParserHandle& handle) {
        return handle.use([&](LogParser&) { return take_log(handle.parser); });
      });
}
