// The tables that tell the perturbation kernels what to read and write. They hold offsets, not
// pointers, so one set serves every pooled buffer on every device.
#pragma once

#include "kernels/cursor.h"
#include "perturbations/float_formats.h"
#include "perturbations/stage.h"

namespace jostle {

// What one GPU block or one CPU task handles.
inline constexpr uint32_t kTileElements = 4096;

// Somewhere in an evaluator's pooled buffer, or else in the one that all evaluators share.
struct Place {
  uint64_t offset = 0;
  bool pooled = false;
};

// One perturbation's visit to one tensor.
struct Step {
  uint64_t key;
  uint64_t measured;  // offset in the pooled buffer of the peaks that it needs
  uint32_t perturbation;
};

// One tensor's way from the pristine model to the form that the graph consumes.
struct Segment {
  uint64_t source;  // offset in the pristine model
  Place target;
  Place fold_scale;  // one factor per channel, if `folded`
  Geometry geometry;
  uint32_t first_step = 0;
  uint32_t steps = 0;
  Storage stored = Storage::kFp32;
  Storage written = Storage::kFp32;
  bool rounds_to_stored = false;  // the study runs in a 16-bit model's own dtype
  bool folded = false;
  bool counts_changes = false;  // true for one segment of each targeted tensor
};

// It repeats what the first loads need, so that they do not wait for the segment.
struct alignas(16) Tile {
  uint64_t source;
  uint32_t segment;
  uint32_t first;
  uint32_t size;
  Storage stored;
};

inline constexpr int32_t kNoSegment = -1;

// A batch norm that becomes a scale on a convolution's weights, and a bias.
struct Fold {
  int32_t gain = kNoSegment;
  int32_t shift = kNoSegment;
  int32_t conv_bias = kNoSegment;
  int32_t mean = kNoSegment;
  int32_t variance = kNoSegment;
  uint32_t channels = 0;
  float epsilon = 0;
  Storage written = Storage::kFp32;
  Place scale;
  Place bias;
};

template <class T>
struct Items {
  const T* first = nullptr;
  uint32_t count = 0;
};

// All pointers are to the device's memory.
struct PerturbContext {
  const std::byte* pristine;
  std::byte* shared;
  std::byte* pooled;
  const Segment* segments;
  const Step* steps;
  const Stage* stages;  // by point, then by perturbation
  uint32_t perturbations;
  const std::byte* arena;
  const Cursor* cursor;
  unsigned long long* changed;  // by row; the type is the one that CUDA adds atomically

  JOSTLE_HD std::byte* at(const Place& place) const {
    return (place.pooled ? pooled : shared) + place.offset;
  }
};

inline constexpr uint32_t kMixedKinds = UINT32_MAX;

}  // namespace jostle
