// Tells the copy engine of a tensor. Axes go innermost first, and what lies outside reads as zero.
#pragma once

#include <cuda.h>

#include <vector>

#include "kernels/cuda/layer.h"

namespace jostle::cuda {

struct MappedAxis {
  int64_t size;
  uint64_t stride;  // in bytes
  int box;          // how much of it one copy takes
};

CUtensorMap map_boxes(CUtensorMapDataType type, const std::byte* data,
                      const std::vector<MappedAxis>& axes);

// The layer's input, for copies of `bytes` from each of `windows` windows.
CUtensorMap map_windows(CUtensorMapDataType type, const Layer& layer, int windows, int bytes = 128);

}  // namespace jostle::cuda
