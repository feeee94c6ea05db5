#include "parse/tables.hpp"

#include "parse/errors.hpp"

namespace pimfast::parse {

void Names::add(std::string_view text) {
  if (text.size() > kMaxNameBytes) {
    throw Refused(quote(text) + " is longer than the limit of " + std::to_string(kMaxNameBytes) +
                  " bytes for a name; shorten it");
  }
  if (texts_.size() == limit_) {
    throw Refused("more than " + std::to_string(limit_) + " distinct " + plural_ +
                  ", which is the limit; does " + quote(text) + " hold a counter or an address?");
  }
  texts_.emplace_back(text);
}

Table::Table(const char* plural_of_key) : keys_(plural_of_key, kMaxKeys) {}

std::int32_t Table::column_of(std::string_view key) {
  const std::int32_t number = keys_.intern(key);
  if (static_cast<std::size_t>(number) == columns_.size()) {
    columns_.emplace_back().resize(size_, kAbsent);
    draft_.push_back(kAbsent);
  }
  return number;
}

void Table::append_draft() {
  for (std::size_t i = 0; i < columns_.size(); ++i) columns_[i].push_back(draft_[i]);
  ++size_;
}

void Table::truncate(std::size_t size) {
  for (Buffer<double>& cells : columns_) cells.resize(size);
  size_ = size;
}

std::int32_t DistinctTable::intern_draft(std::int32_t owner) {
  // Absent cells stay out of the hash, so that a new column leaves older rows' hashes valid.
  std::uint64_t hash = mix(static_cast<std::uint64_t>(owner) + 1);
  for (std::size_t i = 0; i < draft_.size(); ++i) {
    if (bits_of(draft_[i]) != bits_of(kAbsent)) hash = mix((hash + i) ^ bits_of(draft_[i]));
  }
  const std::int32_t row = index_.find_or_add(mix(hash), [&](std::int32_t old) {
    bool equal = owners_[old] == owner;
    for (std::size_t i = 0; i < draft_.size(); ++i) {
      equal &= bits_of(columns_[i][old]) == bits_of(draft_[i]);
    }
    return equal;
  });
  if (static_cast<std::size_t>(row) == size_) {
    if (size_ == kMaxRows) throw Refused("too many distinct lines; read fewer logs at once");
    owners_.push_back(owner);
    append_draft();
  }
  return row;
}

}  // namespace pimfast::parse
