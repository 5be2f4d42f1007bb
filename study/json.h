#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace jostle {

using Json = nlohmann::ordered_json;

// JSON has no NaN or infinity, so those are the strings "nan", "inf" and "-inf".
Json json_number(double value);

// Also reads powers of two written as "2^-64", which tables of faults are full of.
std::optional<double> number_in(const Json& value);

// Valid JSON whatever bytes the user's names and paths hold.
std::string json_text(const Json& value, int indent = -1);

// A study, as TOML or JSON. `source` names it in messages.
Json parse_document(std::string_view text, const std::string& source);
Json read_document(const std::filesystem::path& path);

}  // namespace jostle
