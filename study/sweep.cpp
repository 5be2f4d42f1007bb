#include "study/sweep.h"

#include <algorithm>

namespace jostle {

uint64_t Sweep::points() const {
  uint64_t points = 1;
  for (const Axis& axis : axes_) points *= axis.values.size();
  return points;
}

size_t Sweep::include(const Axis& axis) {
  const auto found = std::ranges::find_if(
      axes_, [&](const Axis& other) { return other.table == axis.table && other.key == axis.key; });
  if (found != axes_.end()) return found - axes_.begin();
  axes_.push_back(axis);
  return axes_.size() - 1;
}

size_t Sweep::step_at(uint64_t point, size_t axis) const {
  for (size_t faster = axis + 1; faster < axes_.size(); ++faster) {
    point /= axes_[faster].values.size();
  }
  return point % axes_[axis].values.size();
}

std::string Sweep::column_name(size_t axis) const {
  const Axis& named = axes_[axis];
  const bool shared = std::ranges::count(axes_, named.key, &Axis::key) > 1;
  return shared ? named.table + "." + named.key : named.key;
}

}  // namespace jostle
