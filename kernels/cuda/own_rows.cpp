#include "kernels/cuda/own_rows.h"

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/backend.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/stacked_tensors.h"

namespace jostle::cuda {

namespace {

// Nothing is returned unless each row is dense and begins on a whole vector.
std::optional<StridedRows> strided_rows(const at::Tensor& tensor, at::ScalarType dtype) {
  if (!holds_vectors_of(dtype, tensor, StridedRows::kAxes + 1) || tensor.stride(-1) != 1)
    return std::nullopt;
  StridedRows rows{pointer_into<std::byte>(tensor)};
  for (int axis = 0; axis < tensor.dim() - 1; ++axis) {
    if (tensor.size(-2 - axis) == 1) continue;
    rows.strides[axis] = tensor.stride(-2 - axis) * tensor.element_size();
    if (rows.strides[axis] % 16 != 0) return std::nullopt;
  }
  return rows;
}

}  // namespace

bool normalise_rows(const LayerNorm& norm) {
  const auto& [input, gain, shift, output, epsilon, centres] = norm;
  const int64_t width = input.size(-1);
  const at::ScalarType dtype = input.scalar_type();
  const auto is_dense = [&](const at::Tensor& tensor, int rank) {
    return holds_vectors_of(dtype, tensor, rank) && (!tensor.defined() || tensor.stride(-1) == 1);
  };
  if (!has_storage(dtype) || width % 4 != 0 || width > LayerNormLaunch::kWidest ||
      !is_dense(input, 2) || !is_dense(gain, 1) || !is_dense(shift, 1))
    return false;
  layer_norm({storage_of(dtype), static_cast<uint32_t>(output.dim() > 2 ? output.size(0) : 1),
              static_cast<uint32_t>(input.size(-2)), static_cast<uint32_t>(width),
              stacked(input, 2), stacked(gain, 1), stacked(shift, 1), static_cast<float>(epsilon),
              centres, pointer_into<std::byte>(output)},
             c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return true;
}

bool rotate_rows(const Rotation& rotation) {
  const at::Tensor& output = rotation.output;
  const at::ScalarType dtype = output.scalar_type();
  const int64_t row_bytes = output.size(-1) * output.element_size();
  if (!has_storage(dtype) || output.dim() > StridedRows::kAxes + 1 || row_bytes % 32 != 0 ||
      output.numel() > INT32_MAX)
    return false;
  const auto input = strided_rows(rotation.input, dtype);
  const auto cosines = strided_rows(rotation.cosines, dtype);
  const auto sines = strided_rows(rotation.sines, dtype);
  const auto results = strided_rows(output, dtype);
  if (!input || !cosines || !sines || !results) return false;
  RotationLaunch launch{storage_of(dtype),
                        *input,
                        *cosines,
                        *sines,
                        *results,
                        Divider(row_bytes / 32),
                        static_cast<uint32_t>(output.nbytes() / 32)};
  for (int axis = 0; axis < output.dim() - 1; ++axis)
    launch.sizes[axis] = Divider(output.size(-2 - axis));
  rotate(launch, c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return true;
}

}  // namespace jostle::cuda
