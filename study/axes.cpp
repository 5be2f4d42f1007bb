#include "study/axes.h"

#include <iomanip>

#include "support/text.h"

namespace jostle {
namespace {

std::vector<SweptValue> spaced_numbers(Section span, const Range& range) {
  const double from = span.to_number("from", span.require("from"), range);
  const double to = span.to_number("to", span.require("to"), range);
  span.require("points");
  const uint64_t points = span.integer("points", 2, Sweep::kMostPoints).value_or(2);
  const bool by_ratio = span.flag("log", false);
  span.finish();
  if (!std::isfinite(to - from)) span.reject("to", "and from must both be finite.");
  if (by_ratio && (from <= 0 || to <= 0)) span.reject("log", "needs from and to above 0.");

  std::vector<SweptValue> values{from};
  for (uint64_t step = 1; step + 1 < points; ++step) {
    const double share = static_cast<double>(step) / static_cast<double>(points - 1);
    const double exact = by_ratio ? from * std::pow(to / from, share) : from + (to - from) * share;
    // Twelve digits make 1e-6 come out as 1e-6, and the same with any maths library.
    const double value = range.whole
                             ? std::round(exact)
                             : parse_number(concat(std::setprecision(12), exact)).value_or(exact);
    if (SweptValue(value) != values.back() && value != to) values.emplace_back(value);
  }
  values.emplace_back(to);
  return values;
}

}  // namespace

std::vector<SweptValue> swept_numbers(Section& section, const std::string& key,
                                      const Range& range) {
  const Json& given = section.require(key);
  if (given.is_object()) return spaced_numbers(section.table(key), range);
  if (!given.is_array() || given.empty()) section.expected(key, "a list of numbers", given);
  std::vector<SweptValue> values;
  for (const Json& item : given) values.emplace_back(section.to_number(key, item, range));
  return values;
}

void add_axis(Sweep& sweep, const Section& section, const std::string& key,
              std::vector<SweptValue> values) {
  const bool is_scan = section.contains("each") && !section.contains(key);
  sweep.add({section.name(), key, std::move(values), is_scan});
  if (sweep.points() > Sweep::kMostPoints) {
    section.reject(key,
                   concat("makes a grid of ", count_text(sweep.points()), " points. The limit is ",
                          count_text(Sweep::kMostPoints), "; sweep fewer values."));
  }
}

std::optional<VariableUse> VariableUse::in(const Json& value) {
  if (!value.is_string() || number_in(value)) return std::nullopt;
  VariableUse use;
  std::string text = value;
  std::erase(text, ' ');
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("*/", start), text.size());
    const std::string term = text.substr(start, end - start);
    const bool divides = start > 0 && text[start - 1] == '/';
    if (const auto number = parse_number(term)) {
      (divides ? use.divisor : use.multiplier) *= *number;
    } else if (divides || !std::exchange(use.name, term).empty()) {
      return std::nullopt;
    }
    start = end + 1;
  }
  return use;
}

Json to_json(const SweptValue& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr ? json_number(*number) : Json(std::get<std::string>(value));
}

}  // namespace jostle
