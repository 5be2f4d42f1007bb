// Untyped blocks of memory on any device.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

namespace jostle {

// Tensors in a block start at multiples of 256 bytes, which also pads each to whole quads.
inline uint64_t aligned(uint64_t bytes) { return (bytes + 255) / 256 * 256; }

at::Tensor empty_bytes(uint64_t count, at::Device device);
at::Tensor zeroed_bytes(uint64_t count, at::Device device);

// Host memory that `device` can copy to and from while the host goes on.
at::Tensor staging_bytes(uint64_t count, at::Device device);

at::Tensor copy_to_device(const void* bytes, uint64_t count, at::Device device);

template <class T>
at::Tensor copy_to_device(const std::vector<T>& items, at::Device device) {
  return copy_to_device(items.data(), items.size() * sizeof(T), device);
}

template <class T>
T* pointer_into(const at::Tensor& bytes, uint64_t offset = 0) {
  return reinterpret_cast<T*>(static_cast<std::byte*>(bytes.data_ptr()) + offset);
}

at::Tensor view_in(const at::Tensor& bytes, uint64_t offset, at::ScalarType dtype,
                   at::IntArrayRef sizes, at::IntArrayRef strides);

}  // namespace jostle
