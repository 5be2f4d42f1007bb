#pragma once

#include <string>
#include <vector>

#include "perturbations/fields.h"
#include "study/json.h"
#include "study/places.h"

namespace jostle {

// One table of a study. It checks each value's type and remembers the keys it was asked for, so
// that finish() can refuse all others.
class Section {
 public:
  // `file` and `name` are for messages. The table must outlive the section.
  Section(const Json& table, std::string file, std::string name);

  const std::string& name() const { return name_; }

  bool contains(const std::string& key) const {
    return table_->contains(key);
  }  // without asking for it
  const Json* find(const std::string& key);
  const Json& require(const std::string& key);

  Section table(const std::string& key);  // empty if absent
  std::vector<Section> tables(const std::string& key);

  std::optional<uint64_t> integer(const std::string& key, uint64_t low, uint64_t high);
  bool flag(const std::string& key, bool fallback);
  std::string text(const std::string& key);
  std::optional<std::vector<std::string>> texts(const std::string& key);  // or one text
  std::vector<std::string> words(const std::string& key);  // numbers too; none if absent
  std::filesystem::path path(const std::string& key, Places& places);
  size_t choice(const std::string& key, const std::vector<std::string>& options);

  // Convert a value found under `key`.
  double to_number(const std::string& key, const Json& value, const Range& range) const;
  size_t to_choice(const std::string& key, const std::string& word,
                   const std::vector<std::string>& options) const;

  std::vector<std::string> unread_keys() const;
  void finish() const;
  [[noreturn]] void reject(const std::string& key, const std::string& problem) const;
  [[noreturn]] void expected(const std::string& key, const std::string& what,
                             const Json& value) const;

 private:
  std::string path_to(const std::string& key) const;

  const Json* table_;
  std::string file_;
  std::string name_;
  std::vector<std::string> known_;
};

}  // namespace jostle
