// A convolution and what follows it, as the project's own kernels are told of it.
#pragma once

#include <cuda_runtime_api.h>

#include <optional>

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
  JOSTLE_HD uint32_t index_of(uint32_t trial) const { return stride != 0 ? trial : 0; }
};

struct Norm {
  Stacked gain;
  Stacked shift;
  Stacked mean;
  Stacked variance;
  float epsilon;
};

// Where a window begins in the input.
struct Corner {
  int sample;
  int top;
  int left;
};

// Images are channels-last, and weights are [outputs, height, width, inputs].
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
  Divider area;  // of `size`
  Divider line;  // its width
  Stacked input;
  int input_stride;  // from pixel to pixel, in elements
  Stacked weight;

  // A 1×1 convolution may have the first two of these before it, or else the third.
  Norm input_norm;
  Activation input_activation;
  Stacked gate;  // [samples, inputs]

  // These follow in order, where they are given.
  Stacked bias;
  Norm norm;
  Stacked residual;
  Activation activation;
  bool pools;
  Window pooling;

  Extent output_size;
  std::byte* output;
  int output_stride;

  JOSTLE_HD int pixels() const { return samples * size.height * size.width; }
  JOSTLE_HD int taps() const { return window.size.height * window.size.width; }
  JOSTLE_HD Corner corner_of(int pixel) const {
    const uint32_t place = area.remainder(pixel);
    return {static_cast<int>(area.quotient(pixel)),
            static_cast<int>(line.quotient(place)) * window.stride.height - window.padding.height,
            static_cast<int>(line.remainder(place)) * window.stride.width - window.padding.width};
  }
  template <class T>
  JOSTLE_HD T* output_of(uint32_t trial) const {
    return reinterpret_cast<T*>(output) + size_t{trial} * pixels() * output_stride;
  }

  bool is_pointwise() const { return window == kOnePixel; }
  bool prepares() const { return input_norm.mean.data != nullptr || gate.data != nullptr; }
  // Whether results can be stored eight channels at a time.
  bool has_outlet() const { return outputs % 8 == 0 && output_stride % 8 == 0; }
  // fp32 runs on the tensor cores as three bf16 pieces.
  bool splits() const { return storage == Storage::kFp32 && !tf32; }
};

// See ConvolutionGroup.
struct Layers {
  Layer main;
  std::optional<Layer> shortcut;
  std::optional<Layer> follower;
};

// Each channel by itself: a depthwise convolution or, without a weight, just what follows one.
bool suits_channelwise(const Layer& layer);
void channelwise(const Layer& layer, cudaStream_t stream);

// The rest need compute capability 9.0.
bool suits_narrow_gemm(const Layer& layer);
void narrow_gemm(const Layer& layer, cudaStream_t stream);

bool suits_halo(const Layer& layer);
void halo(const Layer& layer, cudaStream_t stream);

bool suits_stem(const Layer& layer);
void stem(const Layer& layer, cudaStream_t stream);

bool suits_implicit_gemm(const Layer& layer);
uint64_t implicit_gemm_workspace(const Layer& layer);
void implicit_gemm(const Layers& layers, std::byte* workspace, cudaStream_t stream);

}  // namespace jostle::cuda
