#pragma once

#include <cstdint>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

namespace jostle {

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

template <class Items>
std::string join(const Items& items, std::string_view separator = ", ") {
  std::ostringstream text;
  std::string_view before;
  for (const auto& item : items) {
    text << before << item;
    before = separator;
  }
  return text.str();
}

// The shortest text that reads back as the same double; "nan", "inf" and "-inf" otherwise.
std::string number_text(double value);
std::optional<double> parse_number(std::string_view text);

// "1.5 GiB (1610612736 bytes)"
std::string bytes_text(uint64_t bytes);

// From "8 GiB" or "500 MB".
std::optional<uint64_t> parse_bytes(const std::string& text);
// "11,689,512"
std::string count_text(uint64_t count);

// "1 tensor", "20 tensors"
std::string counted(uint64_t count, std::string_view noun);

std::string first_line(std::string_view text);
std::string lower_case(std::string text);
// In Unicode's composed form. macOS spells an accent in a file name apart from its letter.
std::string composed(const std::string& text);

// Shell-style: * and ? match any characters, dots included; [0-3] matches one of a set.
bool glob_matches(const std::string& pattern, const std::string& name);

bool any_glob_matches(const std::vector<std::string>& patterns, const std::string& name);

// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& known);

// " Did you mean 'x'?", or else " Expected one of: …", to end a message.
std::string suggestion(std::string_view word, const std::vector<std::string>& known);

// Rows as columns of text, the first `left_columns` flush left and the others flush right.
std::string aligned_table(const std::vector<std::vector<std::string>>& rows, size_t left_columns);

}  // namespace jostle
