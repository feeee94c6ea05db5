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

void Table::append(const std::vector<double>& row) {
  for (std::size_t i = 0; i < columns_.size(); ++i) columns_[i].push_back(row[i]);
  ++size_;
}

void Table::truncate(std::size_t size) {
  for (Buffer<double>& cells : columns_) cells.resize(size);
  size_ = size;
}

void DistinctTable::stage_draft(std::int32_t owner) {
  // An absent cell adds zero, so that a new column leaves the hashes of older rows valid.
  std::uint64_t hash = static_cast<std::uint64_t>(owner);
  for (std::size_t i = 0; i < draft_.size(); ++i) {
    hash += std::rotl(mix(bits_of(draft_[i]) ^ bits_of(kAbsent)), 7 * static_cast<int>(i)) *
            (2 * i + 1);
  }
  staged_hash_ = mix(hash);
  index_.prefetch(staged_hash_);
  staged_owner_ = owner;
  staged_.resize(draft_.size());
  staged_.swap(draft_);
}

std::int32_t DistinctTable::intern_staged() {
  staged_.resize(columns_.size(), kAbsent);
  const auto matches = [&](std::int32_t old) {
    bool equal = owners_[old] == staged_owner_;
    for (std::size_t i = 0; i < staged_.size(); ++i) {
      equal &= bits_of(columns_[i][old]) == bits_of(staged_[i]);
    }
    return equal;
  };
  return index_.find_or_add(staged_hash_, matches, [&] {
    owners_.push_back(staged_owner_);
    append(staged_);
  });
}

}  // namespace pimfast::parse
