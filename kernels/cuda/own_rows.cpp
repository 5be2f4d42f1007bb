#include "kernels/cuda/own_rows.h"

#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/backend.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/own_convolution.h"
#include "kernels/cuda/stacked_tensors.h"

namespace jostle::cuda {

namespace {

// Nothing is returned unless each row is dense and begins on a multiple of `alignment` bytes.
std::optional<StridedRows> strided_rows(const at::Tensor& tensor, at::ScalarType dtype,
                                        int64_t alignment = 16) {
  if (!tensor.defined()) return StridedRows{};
  if (tensor.scalar_type() != dtype || tensor.stride(-1) != 1 ||
      reinterpret_cast<uintptr_t>(tensor.data_ptr()) % alignment != 0)
    return std::nullopt;
  StridedRows rows{pointer_into<std::byte>(tensor)};
  for (int axis = 0; axis < tensor.dim() - 1; ++axis) {
    if (tensor.size(-2 - axis) == 1) continue;
    rows.strides[axis] = tensor.stride(-2 - axis) * tensor.element_size();
    if (rows.strides[axis] % alignment != 0) return std::nullopt;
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

bool attend_to_rows(const Attention& attention) {
  const at::Tensor& output = attention.output;
  const at::ScalarType dtype = output.scalar_type();
  const auto length = [&](int axis) { return static_cast<int>(output.size(axis)); };
  const auto queries = strided_rows(attention.queries, dtype);
  const auto keys = strided_rows(attention.keys, dtype);
  const auto values = strided_rows(attention.values, dtype);
  const auto bias = strided_rows(attention.bias, dtype, output.element_size());
  const auto results = strided_rows(output, dtype);
  if (!queries || !keys || !values || !bias || !results || output.element_size() != 2 ||
      length(-1) % 8 != 0 || length(-1) > AttentionLaunch::kWidest || output.numel() > INT32_MAX ||
      attention.scale <= 0 || output.numel() == 0 || attention.keys.numel() == 0 ||
      !is_hopper(output.device()))
    return false;
  attend({storage_of(dtype), *queries, *keys, *values, *bias, *results, length(-2),
          static_cast<int>(attention.keys.size(-2)), length(-1), Divider(length(-3)),
          Divider(length(-3) / attention.keys.size(-3)), Divider(length(-4)),
          Divider(attention.bias.defined() ? attention.bias.size(-4) : 1),
          static_cast<uint32_t>(output.dim() > 4 ? length(0) : 1),
          static_cast<float>(attention.scale), attention.causal, attention.zeroes_empty_rows},
         c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return true;
}

}  // namespace jostle::cuda
