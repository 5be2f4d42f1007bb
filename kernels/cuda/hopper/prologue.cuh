// What comes before a 1×1 convolution, on its input as that passes by.
#pragma once

#include "kernels/cuda/hopper/tensor_cores.cuh"

namespace jostle::cuda {

template <class T>
__device__ Affine input_affine_of(const Layer& layer, uint32_t trial, int channel) {
  return channel < layer.inputs ? affine_of<T>({}, layer.input_norm, trial, channel) : Affine{1, 0};
}

// The gates of the sample that has this pixel. A pixel past the last counts as the last.
template <class T>
__device__ const T* gates_of(const Layer& layer, uint32_t trial, int pixel) {
  return layer.gate.of<T>(trial) +
         layer.area.quotient(min(pixel, layer.pixels() - 1)) * layer.inputs;
}

// `vector` begins at `channel`, and so do `affines`.
template <class T>
__device__ __forceinline__ Vector<T> prepared(const Vector<T>& vector, const Layer& layer,
                                              int channel, const Affine* affines, const T* gates) {
  auto values = vector.values();
  if (layer.input_norm.mean.data != nullptr) {
    affines = static_cast<const Affine*>(__builtin_assume_aligned(affines, 16));
#pragma unroll
    for (int i = 0; i < kVectorSize<T>; ++i) values[i] = affines[i](values[i]);
    activate<T, Activation::kRelu6>(values, layer.input_activation);
  } else if (channel < layer.inputs) {
    const auto gate = Vector<T>::at(gates + channel);
#pragma unroll
    for (int i = 0; i < kVectorSize<T>; ++i) values[i] *= gate[i];
  }
  return Vector<T>::nearest(values);
}

}  // namespace jostle::cuda
