#pragma once

#include <cstdint>

namespace jostle {

enum class Activation : uint8_t {
  kNone,
  kRelu,
  kRelu6,
  kSigmoid,
  kSilu,
  kHardsigmoid,
  kHardswish,
  kGelu,
  kGeluTanh,
};

}  // namespace jostle
