#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace jostle {

// A key that was given several values.
struct Axis {
  std::string table;  // such as "perturb[1]"
  std::string key;
  std::vector<double> values;
};

// The grid of all axes. Points count through it with the last axis fastest.
class Sweep {
 public:
  static constexpr uint64_t kMostPoints = 100'000;

  const std::vector<Axis>& axes() const { return axes_; }
  uint64_t points() const;

  // The axis's position. It is added if new.
  size_t include(const Axis& axis);

  // Which of its values an axis has at a point.
  size_t step_at(uint64_t point, size_t axis) const;

  // The key alone, unless another axis has the same key.
  std::string column_name(size_t axis) const;

 private:
  std::vector<Axis> axes_;
};

}  // namespace jostle
