#pragma once

#include <cstdint>

namespace jostle {

inline constexpr int32_t kCleanPoint = -1;

// Where an evaluator is in its run of trials. A captured graph freezes its kernels' arguments, so
// they read this from device memory and the scoring kernel advances it.
struct Cursor {
  int32_t point;
  uint32_t trial;
  uint64_t seed_key;
  uint32_t row;  // the trial's position in the run
  uint32_t batch;
  uint32_t batches_scored;
};

}  // namespace jostle
