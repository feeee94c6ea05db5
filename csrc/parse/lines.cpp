#include "parse/lines.hpp"

#include <algorithm>

#include "parse/errors.hpp"

namespace pimfast::parse {
namespace {

constexpr auto kNowhere = std::string_view::npos;
constexpr char kEscape = '\x1b';
constexpr std::size_t kMarkBytes = 4;

void check_length(std::size_t bytes) {
  if (bytes > kMaxLineBytes) {
    throw Refused("the line is longer than the limit of " + std::to_string(kMaxLineBytes) +
                  " bytes; is this a text log? If so, remove the line");
  }
}

// The length of the ECMA-48 escape sequence with which `text` begins.
std::size_t escape_length(std::string_view text) {
  if (text.starts_with("\x1b]")) {  // A window title or a link.
    const std::size_t end = std::min(text.find_first_of("\a\x1b", 2), text.size());
    return end + (end < text.size() && text[end] == '\a');
  }
  const bool is_control = text.starts_with("\x1b[");
  const char last_inner = is_control ? '?' : '/';
  std::size_t at = is_control ? 2 : 1;
  while (at < text.size() && text[at] >= ' ' && text[at] <= last_inner) ++at;
  return std::min(at + 1, text.size());
}

bool starts_with_mark(std::string_view text) {
  if (text.size() < kMarkBytes || text[0] != '[' || text[3] != ']' || text[1] != text[2]) {
    return false;
  }
  const char c = text[1];
  return c == ':' || c == '>' || c == '-' || c == '<' || c == '#';
}

// Program output has look-alikes, such as the address `[::]:80` and the progress bar `[--] 0%`.
bool is_meant_as_trace(const TraceLine& line, bool begins_line, std::string_view call_prefix) {
  if (line.body.starts_with(':')) return false;
  if (begins_line && line.mark == Mark::kCall) return true;
  if (begins_line && line.mark != Mark::kSetting && line.body.find('|') != kNowhere) return true;
  // Looking no further than the next mark keeps a line full of them from taking quadratic time.
  std::size_t end = 0;
  while (end < line.body.size() && line.body[end] != '|') {
    if (starts_with_mark(line.body.substr(end))) break;
    ++end;
  }
  const std::string_view head = trim(line.body.substr(0, end));
  if (line.mark == Mark::kSetting) return head == "pimfast";
  if (line.body.substr(end).starts_with('|')) return true;
  // A marker without its bar has one word or some pairs, unlike `[>>] Reading the input`.
  if (begins_line) return head.find(' ') == kNowhere || head.find('=') != kNowhere;
  return line.mark == Mark::kCall && (has_prefix(head, call_prefix) || head.find('@') != kNowhere);
}

}  // namespace

void LineSplitter::feed(std::string_view chunk) {
  rest_ = chunk;
  has_returns_ = chunk.find('\r') != kNowhere;
  has_escapes_ = chunk.find(kEscape) != kNowhere;
}

std::optional<std::string_view> LineSplitter::next() {
  line_ += at_new_line_;
  if (line_ > kMaxLines) throw Refused("the file has too many lines; split it");
  std::size_t end = kNowhere;
  if (has_returns_) {
    // Searching a window at a time keeps a chunk full of returns from taking quadratic time.
    constexpr std::size_t kWindow = 256;
    for (std::size_t from = 0; end == kNowhere && from < rest_.size(); from += kWindow) {
      const std::string_view window = rest_.substr(0, from + kWindow);
      end = std::min(window.find('\r', from), window.find('\n', from));
    }
  } else {
    end = rest_.find('\n');
  }
  at_new_line_ = end != kNowhere && rest_[end] == '\n';
  const std::string_view text = rest_.substr(0, end);
  if (end == kNowhere) {
    keep(text);
    rest_ = {};
    return std::nullopt;
  }
  rest_.remove_prefix(end + 1);
  if (!pending_.empty()) {
    keep(text);
    return unfinished();
  }
  check_length(text.size());
  return has_escapes_ ? without_escapes(text) : text;
}

std::string_view LineSplitter::unfinished() {
  const std::string_view text = without_escapes(pending_);
  pending_.clear();
  return text;
}

std::string_view LineSplitter::without_escapes(std::string_view text) {
  cleaned_.clear();
  for (std::size_t at; (at = text.find(kEscape)) != kNowhere;) {
    cleaned_ += text.substr(0, at);
    text.remove_prefix(at + escape_length(text.substr(at)));
  }
  return cleaned_ += text;
}

void LineSplitter::keep(std::string_view part) {
  check_length(pending_.size() + part.size());
  pending_ += part;
}

std::optional<TraceLine> find_trace_line(std::string_view text, std::string_view call_prefix) {
  for (std::size_t at = text.starts_with('[') ? 0 : text.find('['); at != kNowhere;
       at = text.find('[', at + 1)) {
    if (!starts_with_mark(text.substr(at))) continue;
    const TraceLine line{static_cast<Mark>(text[at + 1]), text.substr(at + kMarkBytes)};
    if (is_meant_as_trace(line, at == 0, call_prefix)) return line;
  }
  return std::nullopt;
}

}  // namespace pimfast::parse
