// Reading the values of a sweep from a study.
#pragma once

#include "study/section.h"
#include "study/sweep.h"

namespace jostle {

inline constexpr const char* kVariablesTable = "sweep";

// A list, or a range such as {from = 1e-8, to = 1e-4, points = 5, log = true}.
std::vector<SweptValue> swept_numbers(Section& section, const std::string& key, const Range& range);

// Refuses a grid that has grown too large.
void add_axis(Sweep& sweep, const Section& section, const std::string& key,
              std::vector<SweptValue> values);

// A multiple of a variable of the [sweep] table, as in "p", "2*p" or "p/32".
struct VariableUse {
  std::string name;
  double multiplier = 1;
  double divisor = 1;

  static std::optional<VariableUse> in(const Json& value);
  bool is_in(const Sweep& sweep) const {
    return sweep.find(kVariablesTable, name) < sweep.axes().size();
  }
};

Json to_json(const SweptValue& value);

}  // namespace jostle
