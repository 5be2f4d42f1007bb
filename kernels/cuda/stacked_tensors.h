// LibTorch's tensors as the kernels are told of them.
#pragma once

#include "kernels/cuda/layer.h"
#include "kernels/memory.h"

namespace jostle::cuda {

// `rank` is that of one trial's tensor.
inline Stacked stacked(const at::Tensor& tensor, int rank) {
  if (!tensor.defined()) return {};
  return {
      pointer_into<std::byte>(tensor),
      tensor.dim() > rank ? static_cast<uint64_t>(tensor.stride(0) * tensor.element_size()) : 0};
}

inline bool is_aligned(Stacked tensor) {
  return (reinterpret_cast<uintptr_t>(tensor.data) | tensor.stride) % 16 == 0;
}

// An undefined tensor passes.
inline bool holds_vectors_of(at::ScalarType dtype, const at::Tensor& tensor, int rank) {
  return !tensor.defined() || (tensor.scalar_type() == dtype && is_aligned(stacked(tensor, rank)));
}

}  // namespace jostle::cuda
