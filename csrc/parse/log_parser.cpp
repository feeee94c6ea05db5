#include "parse/log_parser.hpp"

#include <algorithm>

#include "parse/errors.hpp"

namespace pimfast::parse {
namespace {

// Takes a line's first field and its bar, and returns the field's number among `names`.
std::int32_t take_name(std::string_view& body, Names& names, std::string_view call_prefix) {
  const std::size_t bar = body.find('|');
  if (bar == body.npos) {
    throw Malformed("expected \"|\" after " + quote(trim(body)) + "; was the line cut short?");
  }
  const std::string_view name = trim(body.substr(0, bar));
  if (name.empty() || name.front() == '@') {
    throw Malformed("the name is missing; write it between the mark and the first \"|\"");
  }
  const std::int32_t number = names.intern(name, [&] {
    if (!find_trace_line(body.substr(0, bar + 1), call_prefix)) return;
    throw Malformed("another trace line begins inside this one; was the line cut short?");
  });
  body.remove_prefix(bar + 1);
  return number;
}

// Benchmarks print their totals in lines like `[::] VA-PIM | n=64 | throughput_MBps=9`. Unless an
// SDK's calls have a prefix, they too may begin with a capital.
bool is_summary(std::string_view body, bool calls_have_prefix) {
  const std::string_view name = trim(body.substr(0, body.find('|')));
  if (name.empty() || name.size() == trim(body).size()) return false;
  if (name.find_first_of("@[") != name.npos) return false;
  const std::string_view call = name.substr(0, name.find('.'));
  const bool is_capital = name[0] >= 'A' && name[0] <= 'Z';
  return (is_capital && calls_have_prefix) || call.find_first_of("- ") != call.npos;
}

// The value of `key=value`, which may have spaces round its sign; empty if there is none.
std::string_view setting(std::string_view body, std::string_view key) {
  for (std::size_t at = body.find(key); at != body.npos; at = body.find(key, at + 1)) {
    const std::string_view rest = trim(body.substr(at + key.size()));
    if (!rest.starts_with('=')) continue;
    const std::string_view value = trim(rest.substr(1));
    return value.substr(0, std::ranges::find_if(value, is_space) - value.begin());
  }
  return {};
}

void expect_end(std::string_view rest) {
  if (!rest.empty()) throw Malformed("one \"|\" too many, at " + quote(rest) + "; remove it");
}

void store_pairs(FieldReader& reader, const Pairs& pairs) {
  for (const auto& pair : pairs) {
    std::visit([&](const auto& value) { reader.store(pair.first, value); }, pair.second);
  }
}

}  // namespace

LogParser::LogParser(KeySet numeric_keys, std::optional<KeySet> kept_measurements,
                     std::string call_prefix)
    : numeric_keys_(std::move(numeric_keys)),
      kept_measurements_(std::move(kept_measurements)),
      call_prefix_(std::move(call_prefix)),
      arguments_(log_.events, {&log_.words, &numeric_keys_, nullptr}),
      call_measurements_(
          log_.call_measurements,
          {nullptr, &numeric_keys_, kept_measurements_ ? &*kept_measurements_ : nullptr}),
      parameters_(log_.markers, {&log_.words, &numeric_keys_, nullptr}),
      run_measurements_(log_.run_measurements, {nullptr, &numeric_keys_, nullptr}),
      regions_(std::in_place, log_, report_.warnings, file_) {}

void LogParser::feed(std::string_view chunk) try {
  lines_.feed(chunk);
  while (const auto text = lines_.next()) read_line(*text, false);
} catch (const Refused& error) {
  throw ParseError({lines_.line(), error.what()});
}

void LogParser::add_call(std::string_view site, const Pairs& arguments, const Pairs& measurements,
                         std::int32_t line) try {
  log_.events.clear_draft();
  log_.call_measurements.clear_draft();
  store_pairs(arguments_, arguments);
  store_pairs(call_measurements_, measurements);
  log_.add_call(log_.sites.intern(site));
  count_trace_line();
} catch (const std::invalid_argument& error) {
  throw ParseError({line, error.what()});
}

FileReport LogParser::end_file() try {
  read_line(lines_.unfinished(), true);
  regions_->finish();
  log_.complete_last_call();
  lines_ = {};
  host_times_.clear();
  file_has_regions_ = file_has_summaries_ = false;
  regions_.emplace(log_, report_.warnings, ++file_);
  return std::exchange(report_, {});
} catch (const Refused& error) {
  throw ParseError({lines_.line(), error.what()});
}

void LogParser::read_line(std::string_view text, bool is_last) {
  const std::optional<TraceLine> line = find_trace_line(text, call_prefix_);
  if (!line) return;
  count_trace_line();
  try {
    read_trace_line(*line, is_last);
  } catch (const Malformed& error) {
    // When a run is killed in the middle of a line, the next one's output continues that line.
    const std::optional<TraceLine> glued = find_trace_line(line->body, call_prefix_);
    regions_->damage({lines_.line(), error.what()}, is_last || glued);
    if (!glued) return;
    try {
      read_trace_line(*glued, is_last);
    } catch (const Malformed& second) {
      throw Refused(second.what());
    }
  }
}

void LogParser::read_trace_line(const TraceLine& line, bool is_last) {
  if (line.mark == Mark::kSetting) return read_setting(line.body);
  if (line.mark != Mark::kCall && !host_times_.empty()) {
    const std::string times = std::exchange(host_times_, {});
    if (line.mark != Mark::kClose) return read_marker(line, is_last);
    const char* bar = std::ranges::count(line.body, '|') == 1 ? " |" : "";
    const std::string body = std::string(trim(line.body)) + bar + times;
    return read_marker({line.mark, body}, is_last);
  }
  if (line.mark != Mark::kCall) return read_marker(line, is_last);
  if (skips_summary(line.body)) return;
  read_call(line.body);
  if (is_last && !regions_->is_open()) warn_of_missing_line_end();
}

// In a log without regions, such lines may be all that there is to read.
bool LogParser::skips_summary(std::string_view body) {
  const bool is_call = body.starts_with(' ') && has_prefix(body.substr(1), call_prefix_);
  if (!file_has_regions_ || is_call || !is_summary(body, !call_prefix_.empty())) return false;
  if (!std::exchange(file_has_summaries_, true)) {
    report_.warnings.add({lines_.line(), quote(trim(body.substr(0, body.find('|')))) +
                                             " has no site and is not named like a call; such "
                                             "lines are skipped as program output"});
  }
  return true;
}

void LogParser::read_call(std::string_view body) {
  const std::int32_t site = take_name(body, log_.sites, call_prefix_);
  body = read_fields(arguments_, body, site);
  if (body.empty()) {
    throw Malformed("expected a second \"|\" after the arguments; was the line cut short?");
  }
  expect_end(read_fields(call_measurements_, body.substr(1), site));
  log_.add_call(site);
}

void LogParser::read_marker(const TraceLine& line, bool is_last) {
  const std::string_view text = trim(line.body);
  std::int32_t measurements = -1;
  // The markers of a region mostly say the same, so only the first needs reading.
  if (text != last_marker_text_ || text.empty()) {
    if (is_last && line.mark == Mark::kClose) {
      if (last_marker_text_.starts_with(text)) throw Malformed("the marker was cut short");
    }
    measurements = read_marker_fields(line);
    if (is_last && line.mark == Mark::kClose) warn_of_missing_line_end();
    last_marker_text_ = measurements < 0 ? text : std::string_view();
  }
  file_has_regions_ = true;
  if (line.mark == Mark::kOpen) return regions_->open(last_marker_, lines_.line());
  if (line.mark == Mark::kRepeat) return regions_->repeat(last_marker_, lines_.line());
  regions_->close(last_marker_, measurements, lines_.line());
}

// Sets last_marker_, and returns the row of the marker's measurements, or -1.
std::int32_t LogParser::read_marker_fields(const TraceLine& line) {
  std::string_view rest = line.body;
  const std::int32_t name = take_name(rest, log_.region_names, call_prefix_);
  rest = read_fields(parameters_, rest, name);
  log_.markers.stage_draft(name);
  std::int32_t measurements = -1;
  if (line.mark == Mark::kClose && !rest.empty()) {
    rest = read_fields(run_measurements_, rest.substr(1), name);
    measurements = static_cast<std::int32_t>(log_.run_measurements.size());
    log_.run_measurements.append_draft();
  }
  expect_end(rest);
  last_marker_ = log_.markers.intern_staged();
  return measurements;
}

void LogParser::read_setting(std::string_view body) {
  const std::string_view pairs = trim(body.substr(body.find('|') + 1));
  if (pairs.starts_with("lacks=") || pairs.starts_with("device=")) {
    log_.remarks.emplace_back(pairs);
    return;
  }
  // These have a line of their own, since dfatool skips a closing marker that holds measurements.
  if (pairs.starts_with("host_")) {
    (host_times_ += ' ') += pairs;
    return;
  }
  const std::string_view backend = setting(body, "backend"), api = setting(body, "api");
  const std::string_view blocking = setting(body, "blocking");
  const bool simulated = backend.starts_with("simulator");
  if (!simulated && !backend.starts_with("hardware") &&
      !(backend.empty() && !(api.empty() && blocking.empty()))) {
    throw Malformed("expected backend=simulator or backend=hardware; was the line cut short?");
  }
  if (!api.empty()) log_.apis.emplace(api);
  if (!backend.empty()) log_.simulated.set(simulated, log_.call_count());
  log_.awaited.set(blocking == "1", log_.call_count());
}

std::string_view LogParser::read_fields(FieldReader& reader, std::string_view text,
                                        std::int32_t owner) {
  const std::string_view rest = reader.read(text, owner);
  if (const auto key = reader.take_repeated_key()) {
    report_.warnings.add({lines_.line(), quote(*key) + " has two values; the last one is used"});
  }
  return rest;
}

void LogParser::count_trace_line() {
  ++report_.trace_lines;
  if (++trace_lines_ > kMaxLines) throw Refused("too many trace lines; read fewer logs at once");
}

void LogParser::warn_of_missing_line_end() {
  report_.warnings.add({lines_.line(),
                        "the last line has no line end; if the run was killed there, its last "
                        "value may be cut short"});
}

}  // namespace pimfast::parse
