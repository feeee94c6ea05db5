#include "parse/fields.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cerrno>
#include <charconv>
#include <clocale>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <utility>

#ifdef __APPLE__
#include <xlocale.h>
#endif

#include "parse/errors.hpp"
#include "parse/lines.hpp"

namespace pimfast::parse {
namespace {

bool ends_value(char c) { return is_space(c) || c == '|'; }

const char* add_digits(const char* at, const char* end, std::uint64_t& digits) {
  for (; at < end && *at >= '0' && *at <= '9'; ++at) digits = 10 * digits + (*at - '0');
  return at;
}

// Reads up to eight digits without a branch on their number, which the CPU could not predict.
const char* read_leading_digits(const char* at, const char* end, std::uint64_t& digits) {
  std::uint64_t bytes;
  if (std::endian::native != std::endian::little || end - at < 8) return at;
  std::memcpy(&bytes, at, sizeof bytes);
  bytes ^= 0x3030303030303030;  // Digits become 0 to 9.
  const int count =
      std::countr_zero((bytes | (bytes + 0x0606060606060606)) & 0xf0f0f0f0f0f0f0f0) / 8;
  if (count == 0) return at;
  bytes <<= 64 - 8 * count;
  // Join neighbours into numbers of two, four and then eight digits.
  bytes = (bytes * 10 + (bytes >> 8)) & 0x00ff00ff00ff00ff;
  bytes = (bytes * 100 + (bytes >> 16)) & 0x0000ffff0000ffff;
  digits = (bytes * 10000 + (bytes >> 32)) & 0xffffffff;
  return at + count;
}

// Reads a value like `12` or `3.25`, and returns its end, or null if it is anything else. Digits
// and power of ten are both exact as doubles, so the one division rounds correctly.
const char* read_plain_number(const char* start, const char* end, double& number) {
  static constexpr std::array kPowers = {1e0,  1e1,  1e2,  1e3,  1e4,  1e5,  1e6,  1e7,  1e8, 1e9,
                                         1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18};
  std::uint64_t digits = 0;
  const char* point = add_digits(read_leading_digits(start, end, digits), end, digits);
  const char* at = point < end && *point == '.' ? add_digits(point + 1, end, digits) : point;
  if (point == start || at - start > std::ssize(kPowers) || digits >> 53) return nullptr;
  if (at < end && !ends_value(*at)) return nullptr;
  number = static_cast<double>(static_cast<std::int64_t>(digits));
  if (at != point) number /= kPowers[at - point - 1];
  return at;
}

void skip_spaces(std::string_view& text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
}

std::string_view take_token(std::string_view& text) {
  std::size_t size = 0;
  while (size < text.size() && !ends_value(text[size]) && text[size] != '=') ++size;
  const std::string_view token = text.substr(0, size);
  text.remove_prefix(size);
  return token;
}

// Takes what follows `=`. In `a= b=2` that is nothing, and in `a= 1 b=2` it is `1`.
std::string_view take_value(std::string_view& text) {
  std::string_view ahead = text;
  skip_spaces(ahead);
  const bool is_spaced = ahead.size() < text.size();
  const std::string_view value = take_token(ahead);
  std::string_view after = ahead;
  skip_spaces(after);
  if (is_spaced && after.starts_with('=')) return {};
  text = ahead;
  return value;
}

std::pair<std::string_view, std::string_view> take_pair(std::string_view& text) {
  const std::string_view whole = text.substr(0, text.find_first_of(" \t|"));
  const std::string_view key = take_token(text);
  skip_spaces(text);
  if (!key.empty() && text.starts_with('=')) {
    text.remove_prefix(1);
    const std::string_view value = take_value(text);
    if (!text.starts_with('=')) return {key, value};
  }
  const bool has_sign = whole.find('=') != whole.npos;
  throw Malformed("expected key=value, got " + quote(whole) +
                  (has_sign ? "; give each value one key" : "; was the line cut short?"));
}

}  // namespace

std::optional<double> parse_number(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
#ifdef _LIBCPP_VERSION
  // Before LLVM 20 and macOS 26, libc++ has no from_chars for doubles. strtod accepts more.
  static const locale_t plain = newlocale(LC_NUMERIC_MASK, "C", nullptr);
  if (text.empty() || text.front() == '+' || text.find_first_of("xX \t") != text.npos) return {};
  const std::string ended(text);
  char* end;
  errno = 0;
  const double number = strtod_l(ended.c_str(), &end, plain);
  const bool is_out_of_range = errno == ERANGE && std::fpclassify(number) != FP_SUBNORMAL;
  if (is_out_of_range || end != ended.c_str() + ended.size()) return std::nullopt;
#else
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
#endif
  return number;
}

std::string_view FieldReader::read(std::string_view text, std::int32_t owner) {
  if (static_cast<std::size_t>(owner) >= layouts_.size()) layouts_.resize(owner + 1);
  const char* end = text.data() + text.size();
  table_.clear_draft();
  if (const char* at = read_as_before(text.data(), end, layouts_[owner])) return {at, end};
  table_.clear_draft();
  return read_afresh(text, layouts_[owner]);
}

const char* FieldReader::read_as_before(const char* at, const char* end, const Layout& layout) {
  for (const Key& key : layout) {
    const std::size_t size = key.spelling.size();
    if (static_cast<std::size_t>(end - at) <= size) return nullptr;
    if (!same_bytes(at, key.spelling.data(), size)) return nullptr;
    const char* start = at + size;
    double cell;
    at = read_plain_number(start, end, cell);
    if (!at) {
      std::string_view rest(start, end);
      const std::string_view value = take_token(rest);
      if (value.empty() || rest.starts_with('=')) return nullptr;
      cell = cell_of(key, value);
      at = rest.data();
    }
    if (key.column != kDropped) table_.draft(key.column) = cell;
  }
  while (at < end && is_space(*at)) ++at;
  return at == end || *at == '|' ? at : nullptr;
}

std::string_view FieldReader::read_afresh(std::string_view text, Layout& layout) {
  layout.clear();
  for (skip_spaces(text); !text.empty() && text.front() != '|'; skip_spaces(text)) {
    const auto [name, value] = take_pair(text);
    const Key key = describe(name);
    const double cell = cell_of(key, value);
    // A repeated key stays out of the layout, so that every line with one comes here.
    const bool is_repeated = std::ranges::count(layout, key.spelling, &Key::spelling) > 0;
    if (!is_repeated && layout.size() < kMaxKeys) layout.push_back(key);
    if (key.column == kDropped) continue;
    if (is_repeated && bits_of(table_.draft(key.column)) != bits_of(cell)) repeated_key_ = name;
    table_.draft(key.column) = cell;
  }
  return text;
}

FieldReader::Key FieldReader::describe(std::string_view key) {
  const bool is_kept = !rules_.kept_keys || rules_.kept_keys->contains(key);
  std::string spelling(1, ' ');
  spelling.append(key).push_back('=');
  return {spelling, is_kept ? table_.column_of(key) : kDropped, rules_.numeric_keys->contains(key)};
}

double FieldReader::cell_of(const Key& key, std::string_view value) {
  if (value.empty()) return kAbsent;
  const std::optional<double> number = parse_number(value);
  if (!number) return cell_of_word(key, value);
  return std::isnan(*number) ? kAbsent : *number + 0.0;  // Adding zero turns -0 into 0.
}

double FieldReader::cell_of_word(const Key& key, std::string_view word) {
  if (key.is_numeric) {
    throw Malformed(key.spelling.substr(1, key.spelling.size() - 2) + " must be a number, got " +
                    quote(word) + "; write it like 4096, 12.5 or 1e3");
  }
  return rules_.words ? word_cell(rules_.words->intern(word)) : kAbsent;
}

void FieldReader::store(std::string_view key, double number) {
  const std::int32_t column = describe(key).column;
  if (column != kDropped) table_.draft(column) = std::isnan(number) ? kAbsent : number;
}

void FieldReader::store(std::string_view name, std::string_view word) {
  const Key key = describe(name);
  if (key.column != kDropped) table_.draft(key.column) = cell_of_word(key, word);
}

std::optional<std::string> FieldReader::take_repeated_key() {
  return std::exchange(repeated_key_, std::nullopt);
}

}  // namespace pimfast::parse
