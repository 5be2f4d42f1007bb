#include "study/section.h"

#include <algorithm>

#include "support/errors.h"
#include "support/files.h"

namespace jostle {

Section::Section(const Json& table, std::string file, std::string name)
    : table_(&table), file_(std::move(file)), name_(std::move(name)) {
  if (!table.is_object()) {
    refuse(file_, ": ", name_.empty() ? "the study" : name_, " must be a table of keys.");
  }
}

const Json* Section::find(const std::string& key) {
  if (std::ranges::find(known_, key) == known_.end()) known_.push_back(key);
  const auto found = table_->find(key);
  return found == table_->end() ? nullptr : &*found;
}

const Json& Section::require(const std::string& key) {
  if (const Json* value = find(key)) return *value;
  if (const auto misspelt = nearest(key, unread_keys())) {
    reject(*misspelt, concat("is not a known key. Did you mean '", key, "'?"));
  }
  reject(key, "is missing. Add it.");
}

Section Section::table(const std::string& key) {
  static const Json empty = Json::object();
  const Json* value = find(key);
  return {value != nullptr ? *value : empty, file_, path_to(key)};
}

std::vector<Section> Section::tables(const std::string& key) {
  const Json* list = find(key);
  if (list == nullptr) return {};
  if (!list->is_array()) reject(key, concat("must be a list of tables. Write [[", key, "]]."));
  std::vector<Section> sections;
  for (const Json& table : *list) {
    sections.emplace_back(table, file_, concat(path_to(key), "[", sections.size(), "]"));
  }
  return sections;
}

std::optional<uint64_t> Section::integer(const std::string& key, uint64_t low, uint64_t high) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  // People write 1e5 and 200.0 for whole numbers.
  const double number = value->is_number() ? value->get<double>() : -1;
  if (number >= 0 && number == std::floor(number) &&
      (value->is_number_integer() || number <= 0x1p53)) {
    const auto whole = value->get<uint64_t>();
    if (whole >= low && whole <= high) return whole;
  }
  expected(key, concat("a whole number from ", low, " to ", count_text(high)), *value);
}

bool Section::flag(const std::string& key, bool fallback) {
  const Json* value = find(key);
  if (value == nullptr) return fallback;
  if (!value->is_boolean()) expected(key, "true or false", *value);
  return value->get<bool>();
}

std::string Section::text(const std::string& key) {
  const Json& value = require(key);
  if (!value.is_string()) expected(key, "text in quotes", value);
  return value.get<std::string>();
}

std::optional<std::vector<std::string>> Section::texts(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return std::nullopt;
  if (value->is_string()) return std::vector{value->get<std::string>()};
  if (!value->is_array() || !std::all_of(value->begin(), value->end(),
                                         [](const Json& item) { return item.is_string(); })) {
    expected(key, "a list of texts in quotes", *value);
  }
  return value->get<std::vector<std::string>>();
}

std::vector<std::string> Section::words(const std::string& key) {
  const Json* value = find(key);
  if (value == nullptr) return {};
  std::vector<std::string> words;
  for (const Json& item : value->is_array() ? *value : Json::array({*value})) {
    if (!item.is_string() && !item.is_number()) expected(key, "a word or a list of words", *value);
    words.push_back(item.is_string() ? item.get<std::string>() : number_text(item.get<double>()));
  }
  if (words.empty()) reject(key, "is empty. Fill it or remove it.");
  return words;
}

std::filesystem::path Section::path(const std::string& key, Places& places) {
  std::error_code error;
  auto resolved = std::filesystem::weakly_canonical(places.folder / text(key), error);
  if (error) reject(key, concat("cannot be followed: ", error.message(), "."));
  if (places.root && !lies_under(resolved, *places.root))
    reject(key, "leads out of the service's root. Put the file under it, or upload it.");
  return places.named[text(key)] = resolved;
}

size_t Section::choice(const std::string& key, const std::vector<std::string>& options) {
  return find(key) != nullptr ? to_choice(key, text(key), options) : 0;
}

double Section::to_number(const std::string& key, const Json& value, const Range& range) const {
  const auto number = number_in(value);
  if (!number || !range.contains(*number)) expected(key, range.description, value);
  return *number;
}

size_t Section::to_choice(const std::string& key, const std::string& word,
                          const std::vector<std::string>& options) const {
  const auto found = std::ranges::find(options, word);
  if (found == options.end() || word.empty()) {
    auto named = options;
    std::erase(named, "");
    reject(key, concat("cannot be '", word, "'.", suggestion(word, named)));
  }
  return found - options.begin();
}

void Section::finish() const {
  for (const auto& key : unread_keys()) {
    reject(key, "is not a known key." + suggestion(key, known_));
  }
}

void Section::reject(const std::string& key, const std::string& problem) const {
  refuse(file_, ": ", path_to(key), " ", problem);
}

void Section::expected(const std::string& key, const std::string& what, const Json& value) const {
  constexpr size_t kMostShown = 80;
  reject(key, concat("must be ", what, ", not ", json_text(value).substr(0, kMostShown), "."));
}

std::string Section::path_to(const std::string& key) const {
  return name_.empty() ? key : concat(name_, ".", key);
}

std::vector<std::string> Section::unread_keys() const {
  std::vector<std::string> keys;
  for (const auto& item : table_->items()) {
    if (std::ranges::find(known_, item.key()) == known_.end()) keys.push_back(item.key());
  }
  return keys;
}

}  // namespace jostle
