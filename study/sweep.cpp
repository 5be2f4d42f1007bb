#include "study/sweep.h"

#include <algorithm>

#include "study/metrics.h"

namespace jostle {

uint64_t Sweep::points() const {
  uint64_t points = 1;
  for (const Axis& axis : axes_) points *= axis.values.size();
  return points;
}

size_t Sweep::find(const std::string& table, const std::string& key) const {
  return std::ranges::find_if(
             axes_, [&](const Axis& axis) { return axis.table == table && axis.key == key; }) -
         axes_.begin();
}

size_t Sweep::step_at(uint64_t point, size_t axis) const {
  for (size_t faster = axis + 1; faster < axes_.size(); ++faster) {
    point /= axes_[faster].values.size();
  }
  return point % axes_[axis].values.size();
}

std::string Sweep::column_name(size_t axis) const {
  const Axis& named = axes_[axis];
  const bool shared = std::ranges::count(axes_, named.key, &Axis::key) > 1 ||
                      std::ranges::count(kMetrics, named.key, &MetricInfo::name) != 0 ||
                      named.key == "point" || named.key == "trial";
  return shared ? named.table + "." + named.key : named.key;
}

}  // namespace jostle
