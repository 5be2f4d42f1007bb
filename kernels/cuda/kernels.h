// Entry points of the .cu files, which are kept free of LibTorch so that nvcc stays quick.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/cuda/layer.h"
#include "kernels/perturb.h"
#include "kernels/score.h"
#include "kernels/window.h"

namespace jostle::cuda {

void survey(const PerturbContext& context, const SurveyLaunch& launch, cudaStream_t stream);
void write(const PerturbContext& context, const WriteLaunch& launch, cudaStream_t stream);
void score(const ScoreLaunch& launch, cudaStream_t stream);

// Dense channels-last images, whose pixels are a multiple of 16 bytes.
struct PoolLaunch {
  const void* input;
  void* output;
  Storage storage;
  int samples;
  int channels;
  Extent input_size;
  Extent output_size;
  Window window;
  bool averages;  // over windows that lie inside the image; otherwise it takes their largest
};

void pool(const PoolLaunch& launch, cudaStream_t stream);

struct LayerNormLaunch {
  static constexpr int kWidest = 4096;

  Storage storage;
  uint32_t trials;
  uint32_t rows;
  uint32_t width;  // a multiple of four
  Stacked input;
  Stacked gain;
  Stacked shift;  // may be null
  float epsilon;
  bool centres;
  std::byte* output;
};

void layer_norm(const LayerNormLaunch& launch, cudaStream_t stream);

struct StridedRows {
  static constexpr int kAxes = 4;  // before the row's own, and numbered from the last

  std::byte* data;
  Lanes<int64_t, kAxes> strides;  // in bytes
};

struct RotationLaunch {
  Storage storage;
  StridedRows input;
  StridedRows cosines;
  StridedRows sines;
  StridedRows output;
  Divider half;    // vectors of 16 bytes in half a row
  uint32_t pairs;  // of vectors, in all
  Lanes<Divider, StridedRows::kAxes> sizes;
};

void rotate(const RotationLaunch& launch, cudaStream_t stream);

// The axes are position, head, sample and trial. It needs compute capability 9.0.
struct AttentionLaunch {
  static constexpr int kWidest = 128;

  Storage storage;  // of 16 bits
  StridedRows queries;
  StridedRows keys;
  StridedRows values;
  StridedRows bias;  // may be null
  StridedRows output;
  int query_count;
  int key_count;
  int width;  // a multiple of eight
  Divider heads;
  Divider sharing;  // heads that have the same keys and values
  Divider samples;
  Divider bias_period;
  uint32_t trials;
  float scale;  // above zero
  bool causal;
  bool zeroes_empty_rows;
};

void attend(const AttentionLaunch& launch, cudaStream_t stream);

}  // namespace jostle::cuda
