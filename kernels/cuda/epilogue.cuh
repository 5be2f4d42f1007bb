// What follows a convolution, on values that are still in registers.
#pragma once

#include <algorithm>

#include "kernels/cuda/layer.h"
#include "kernels/cuda/pack.cuh"

namespace jostle::cuda {

// The bias and the batch norm of one channel, as one multiply-add.
struct alignas(8) Affine {
  float scale;
  float offset;

  __device__ float operator()(float value) const { return fmaf(value, scale, offset); }
};

template <class T>
__device__ Affine affine_of(const Stacked& bias, const Norm& norm, uint32_t trial, int channel) {
  const auto read = [&](const Stacked& tensor, float absent) {
    return tensor.data != nullptr ? tensor.of<T>(trial)[channel].value() : absent;
  };
  const float offset = read(bias, 0) - read(norm.mean, 0);
  const float shift = read(norm.shift, 0);
  float scale = read(norm.gain, 1);
  if (norm.mean.data != nullptr) scale /= sqrtf(read(norm.variance, 1) + norm.epsilon);
  return {scale, fmaf(offset, scale, shift)};
}

template <class T>
__device__ Affine affine_of(const Layer& layer, uint32_t trial, int channel) {
  return channel < layer.outputs ? affine_of<T>(layer.bias, layer.norm, trial, channel)
                                 : Affine{1, 0};
}

__device__ inline float up_to_six(float value) { return -larger(-larger(value, 0), -6); }

// One instruction each, where the library's forms add several for subnormal numbers.
__device__ inline float power_of_two(float exponent) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(exponent));
  return exponent;
}
__device__ inline float reciprocal(float value) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(value));
  return value;
}

inline constexpr float kLog2E = 1.44269504F;

__device__ inline float sigmoid(float x, float minus_slope_in_bits = -kLog2E) {
  return reciprocal(1 + power_of_two(x * minus_slope_in_bits));
}

// A minimax fit to the logarithm of the normal distribution's tail. x times this is within 6e-7 of
// GELU, at a third of erff's cost.
__device__ inline float rough_normal_cdf(float x) {
  float bits = -0.00049161501F;
#pragma unroll
  for (const float term : {0.0072239054F, -0.052209502F, -0.45953176F, -1.1510228F, -1.0F})
    bits = fmaf(bits, fabsf(x), term);
  const float tail = power_of_two(bits);
  return x < 0 ? tail : 1 - tail;
}

// For results that are stored as T. No code is made for the activations after kLast.
template <class T, Activation kLast = Activation::kGeluTanh, int N>
__device__ __forceinline__ void activate(Lanes<float, N>& values, Activation activation) {
  using enum Activation;
  const auto is = [&](Activation candidate) {
    return candidate <= kLast && activation == candidate;
  };
  const auto each = [&](auto function) {
#pragma unroll
    for (float& value : values.lane) value = function(value);
  };
  const auto hard_sigmoid = [](float x) { return up_to_six(x + 3) * (1.0F / 6); };
  if (activation == kNone) return;
  if (is(kRelu)) {
    each([](float x) { return larger(x, 0); });
  } else if (is(kSilu)) {
    each([](float x) { return x * sigmoid(x); });
  } else if (is(kGelu)) {
    each([](float x) {
      return sizeof(T) == 2 ? x * rough_normal_cdf(x) : 0.5F * x * (1 + erff(x * 0.70710678F));
    });
  } else if (is(kHardswish)) {
    each([&](float x) { return x * hard_sigmoid(x); });
  } else if (is(kGeluTanh)) {
    // x (1 + tanh u) / 2 is x sigmoid(2u).
    each([](float x) {
      return x * sigmoid(x, fmaf(x * x, -0.07135481F * kLog2E, -1.5957691F * kLog2E));
    });
  } else if (is(kRelu6)) {
    each([](float x) { return up_to_six(x); });
  } else if (is(kSigmoid)) {
    each([](float x) { return sigmoid(x); });
  } else if (is(kHardsigmoid)) {
    each(hard_sigmoid);
  }
}

// Takes the sums of kChannels channels in each of kPixels pixels to the output. A pixel is numbered
// within its trial, and is skipped if it is negative. Channels that fill several vectors lie four
// vectors apart, so that four neighbouring lanes write whole sectors. kRun channels move in one
// access.
template <class T, int kChannels, int kPixels, int kRun = std::min(kChannels, kVectorSize<T>)>
class Outlet {
 public:
  // The residuals are asked for here, so that they can arrive while the sums are made.
  __device__ Outlet(const Layer& layer, uint32_t trial, const Lanes<int, kPixels>& pixels,
                    int channel)
      : layer_(layer), trial_(trial), pixels_(pixels), channel_(channel) {
    if (layer.residual.data == nullptr) return;
    const T* first = layer.residual.of<T>(trial) + channel;
#pragma unroll
    for (int run = 0; run < kRuns; ++run) {
      residuals_[run] = {};
      if (is_wanted(run)) residuals_[run] = Run::at(address_of(run, first, layer.outputs));
    }
  }

  // `affines` begin at this outlet's first channel.
  __device__ __forceinline__ void store(Lanes<float, kPixels * kChannels> sums,
                                        const Affine* affines) const {
    affines = static_cast<const Affine*>(__builtin_assume_aligned(affines, 16));
#pragma unroll
    for (int i = 0; i < kRuns * kRun; ++i)
      sums[i] = affines[offset_of(i / kRun) + i % kRun](sums[i]);
    if (layer_.residual.data != nullptr) {
#pragma unroll
      for (int i = 0; i < kRuns * kRun; ++i) sums[i] += residuals_[i / kRun][i % kRun];
    }
    activate<T>(sums, layer_.activation);
    T* first = layer_.output_of<T>(trial_) + channel_;
#pragma unroll
    for (int run = 0; run < kRuns; ++run)
      Run::nearest(sums, run * kRun)
          .store_if(is_wanted(run), address_of(run, first, layer_.output_stride));
  }

 private:
  static constexpr int kRuns = kPixels * kChannels / kRun;
  using Run = Pack<T, kRun>;

  __device__ static int offset_of(int run) {
    const int channel = run * kRun % kChannels;
    return 4 * channel - 3 * (channel % kVectorSize<T>);
  }
  __device__ int pixel_of(int run) const { return pixels_[run * kRun / kChannels]; }
  __device__ bool is_wanted(int run) const {
    return pixel_of(run) >= 0 && channel_ + offset_of(run) < layer_.outputs;
  }
  template <class Pointer>
  __device__ Pointer address_of(int run, Pointer first, int stride) const {
    return stepped(first, pixel_of(run), stride) + offset_of(run);
  }

  const Layer& layer_;
  uint32_t trial_;
  Lanes<int, kPixels> pixels_;
  int channel_;
  Lanes<Run, kRuns> residuals_;
};

}  // namespace jostle::cuda
