#include "study/json.h"

#include <toml++/toml.h>

#include <cmath>

#include "support/errors.h"
#include "support/files.h"

namespace jostle {
namespace {

constexpr size_t kLargestDocument = size_t{16} << 20;

constexpr int kDeepestNesting = 32;

// toml++ limits the nesting of values but not that of dotted keys, which can overflow its stack.
bool has_too_many_dots(std::string_view text) {
  constexpr int kMost = 5000;
  int dots = 0;
  for (size_t at = text.find('.'); at != std::string_view::npos; at = text.find('.', at + 1)) {
    const size_t after = text.find_first_not_of("0123456789", at + 1);
    const bool in_number =
        after > at + 1 && (after == std::string_view::npos || text[after] != '.');
    dots += in_number ? 0 : 1;
  }
  return dots > kMost;
}

Json json_from_toml(const toml::node& node, int depth) {
  if (depth > kDeepestNesting) refuse("a study is nested at most 32 levels deep.");
  if (const auto* table = node.as_table()) {
    Json object = Json::object();
    for (const auto& [key, value] : *table)
      object[std::string(key.str())] = json_from_toml(value, depth + 1);
    return object;
  }
  if (const auto* array = node.as_array()) {
    Json list = Json::array();
    for (const auto& item : *array) list.push_back(json_from_toml(item, depth + 1));
    return list;
  }
  if (const auto* integer = node.as_integer()) return integer->get();
  if (const auto* number = node.as_floating_point()) return json_number(number->get());
  if (const auto* flag = node.as_boolean()) return flag->get();
  if (const auto* text = node.as_string()) return text->get();
  return concat(toml::node_view<const toml::node>(node));
}

}  // namespace

Json json_number(double value) {
  return std::isfinite(value) ? Json(value) : Json(number_text(value));
}

std::optional<double> number_in(const Json& value) {
  if (value.is_number()) return value.get<double>();
  if (!value.is_string()) return std::nullopt;
  const std::string_view text = value.get_ref<const std::string&>();
  const bool negative = text.starts_with('-');
  const std::string_view magnitude = text.substr(negative ? 1 : 0);
  if (!magnitude.starts_with("2^")) return parse_number(text);
  const auto exponent = parse_number(magnitude.substr(2));
  if (!exponent) return std::nullopt;
  return std::copysign(std::exp2(*exponent), negative ? -1 : 1);
}

std::string json_text(const Json& value, int indent) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

Json read_document(const std::filesystem::path& path) {
  return parse_document(as_text(MappedFile(path).bytes()), path);
}

Json parse_document(std::string_view text, const std::string& source) {
  if (text.size() > kLargestDocument) {
    refuse(source, ": a study file holds at most 16 MiB. Is this the right file?");
  }
  try {
    const size_t start = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
    if (start == std::string_view::npos || text[start] != '{') {
      if (has_too_many_dots(text))
        refuse(source,
               ": its keys are nested too deeply, or it names over 5,000 tensors. Use globs.");
      return json_from_toml(toml::parse(text), 0);
    }
    return Json::parse(text, [&](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
      if (depth > kDeepestNesting) refuse(source, ": nested more than 32 levels deep.");
      return true;
    });
  } catch (const toml::parse_error& error) {
    refuse(source, ", line ", error.source().begin.line, ": ", error.description(),
           ". A study is TOML, saved as UTF-8.");
  } catch (const Json::exception& error) {
    refuse(source, ": not valid JSON: ", error.what());
  }
}

}  // namespace jostle
