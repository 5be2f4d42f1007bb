#include "study/point_fields.h"

#include "support/text.h"

namespace jostle {

double PointFields::number(const std::string& key, const Range& range,
                           std::optional<double> fallback) {
  if (fallback && !has(key)) return *fallback;
  const Json& given = section_.require(key);
  if (!given.is_array()) {
    const double value = section_.to_number(key, given, range);
    if (value != fallback) meaning_[key] = json_number(value);
    return value;
  }
  const size_t axis = sweep_.include(
      {section_.name(), key, point_ == 0 ? numbers(key, range) : std::vector<double>{}});
  if (sweep_.points() > Sweep::kMostPoints) {
    reject(key, concat("makes a grid of ", count_text(sweep_.points()), " points. The limit is ",
                       count_text(Sweep::kMostPoints), "; sweep fewer values."));
  }
  return sweep_.axes()[axis].values[sweep_.step_at(point_, axis)];
}

std::vector<double> PointFields::numbers(const std::string& key, const Range& range) {
  const Json& list = section_.require(key);
  if (!list.is_array() || list.empty()) section_.expected(key, "a list of numbers", list);
  std::vector<double> values;
  Json& meant = meaning_[key] = Json::array();
  for (const Json& item : list) {
    values.push_back(section_.to_number(key, item, range));
    meant.push_back(json_number(values.back()));
  }
  return values;
}

size_t PointFields::choice(const std::string& key, const std::vector<std::string>& options) {
  const size_t chosen = section_.choice(key, options);
  if (chosen != 0) meaning_[key] = options[chosen];
  return chosen;
}

}  // namespace jostle
