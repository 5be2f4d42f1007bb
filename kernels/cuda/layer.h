// A convolution and what follows it, as the project's own kernels are told of it.
#pragma once

#include <cuda_runtime_api.h>

#include "kernels/activation.h"
#include "kernels/window.h"
#include "perturbations/float_formats.h"

namespace jostle::cuda {

// A tensor that trials in lockstep each have one of, or that they share.
struct Stacked {
  const std::byte* data = nullptr;
  uint64_t stride = 0;  // bytes from one trial's to the next; 0 if they share it

  template <class T>
  JOSTLE_HD const T* of(uint32_t trial) const {
    return reinterpret_cast<const T*>(data + trial * stride);
  }
};

// Images are dense and channels-last, and weights are [outputs, height, width, inputs].
struct Layer {
  Storage storage;
  bool tf32;
  int trials;
  int samples;
  int inputs;   // channels
  int outputs;  // channels
  Extent input_size;
  Extent size;  // of the convolution's result
  Window window;
  Stacked input;
  Stacked weight;

  // These follow in order, where they are given.
  Stacked bias;
  Stacked gain;
  Stacked shift;
  Stacked mean;
  Stacked variance;
  float epsilon;
  Stacked residual;
  Activation activation;
  bool pools;
  Window pooling;

  Extent output_size;
  std::byte* output;
  int pixel_stride;  // of the output, in elements

  JOSTLE_HD int pixels() const { return samples * size.height * size.width; }
  JOSTLE_HD int taps() const { return window.size.height * window.size.width; }
  // fp32 runs on the tensor cores as three bf16 pieces.
  bool splits() const { return storage == Storage::kFp32 && !tf32; }
};

// Each channel by itself: a depthwise convolution or, without a weight, just what follows one.
bool suits_channelwise(const Layer& layer);
void channelwise(const Layer& layer, cudaStream_t stream);

// These two need compute capability 9.0.
bool suits_stem(const Layer& layer);
void stem(const Layer& layer, cudaStream_t stream);

bool suits_implicit_gemm(const Layer& layer);
uint64_t implicit_gemm_workspace(const Layer& layer);
void implicit_gemm(const Layer& layer, std::byte* workspace, cudaStream_t stream);

}  // namespace jostle::cuda
