#include "kernels/memory.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

namespace jostle {

at::Tensor empty_bytes(uint64_t count, at::Device device) {
  return at::empty({static_cast<int64_t>(count)}, at::TensorOptions(at::kByte).device(device));
}

at::Tensor zeroed_bytes(uint64_t count, at::Device device) {
  return empty_bytes(count, device).zero_();
}

at::Tensor staging_bytes(uint64_t count, at::Device device) {
  return at::empty({static_cast<int64_t>(count)},
                   at::TensorOptions(at::kByte).pinned_memory(device.is_cuda()));
}

at::Tensor copy_to_device(const void* bytes, uint64_t count, at::Device device) {
  return empty_bytes(count, device)
      .copy_(at::from_blob(const_cast<void*>(bytes), {static_cast<int64_t>(count)}, at::kByte));
}

at::Tensor view_in(const at::Tensor& bytes, uint64_t offset, at::ScalarType dtype,
                   at::IntArrayRef sizes, at::IntArrayRef strides) {
  const auto first = static_cast<int64_t>(offset / c10::elementSize(dtype));
  return at::empty({0}, bytes.options().dtype(dtype)).set_(bytes.storage(), first, sizes, strides);
}

}  // namespace jostle
