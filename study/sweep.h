#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

namespace jostle {

using SweptValue = std::variant<double, std::string>;

// A key that was given several values.
struct Axis {
  std::string table;  // such as "perturb[1]"
  std::string key;
  std::vector<SweptValue> values;
  bool is_scan = false;  // it takes each tensor or each bit in turn
};

// The grid of all axes. Points count through it with the last axis fastest.
class Sweep {
 public:
  static constexpr uint64_t kMostPoints = 100'000;

  const std::vector<Axis>& axes() const { return axes_; }
  uint64_t points() const;

  // The axis's position, or the number of axes if there is none such.
  size_t find(const std::string& table, const std::string& key) const;
  void add(Axis axis) { axes_.push_back(std::move(axis)); }

  // Which of its values an axis has at a point.
  size_t step_at(uint64_t point, size_t axis) const;
  const SweptValue& value_at(uint64_t point, size_t axis) const {
    return axes_[axis].values[step_at(point, axis)];
  }

  // The key alone, unless another column has that name.
  std::string column_name(size_t axis) const;

 private:
  std::vector<Axis> axes_;
};

}  // namespace jostle
