#pragma once

#include <cstdint>

namespace jostle {

inline constexpr int32_t kCleanPoint = -1;

// Where an evaluator is in its run of trials. A captured graph freezes its kernels' arguments, so
// they read this from device memory and the scoring kernel advances it.
struct alignas(16) Cursor {
  int32_t point;
  uint32_t trial;
  uint64_t seed_key;
  uint32_t row;  // the trial's position in the run
  uint32_t batch;
  uint32_t batches_scored;
  uint8_t protection;
  bool zeroes_outliers;  // the protection's choice, rather than clamping them
  bool fault_free;       // the point's baseline: values are stored in their formats, and no more
};

}  // namespace jostle
