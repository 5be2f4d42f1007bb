#pragma once

#include <algorithm>
#include <cmath>

#include "perturbations/fields.h"
#include "perturbations/site.h"

namespace jostle {

// What a stage can do to a tensor, which decides the arithmetic that is safe to run it in.
struct Effect {
  double reach;               // no result is larger in magnitude
  double finest = kInfinity;  // the smallest relative change that it makes on purpose
  bool random = false;

  // Takes account of a change; zero is none.
  void add_change(double relative) {
    if (relative != 0) finest = std::min(finest, std::abs(relative));
  }

  void add_factor(double factor, double peak) {
    reach = std::isfinite(factor) ? std::max(reach, std::abs(factor) * peak) : kInfinity;
    if (std::isfinite(factor)) add_change(factor - 1);
  }

  // For a kind that cannot bound what it does.
  static Effect unknown() { return {kInfinity, std::numeric_limits<double>::min(), true}; }
};

// What a kind's effect() is told.
struct Exposure {
  double peak;  // no value that the stage receives is larger in magnitude
  Storage native;
  const std::byte* arena;
};

}  // namespace jostle
