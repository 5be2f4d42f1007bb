#include "kernels/cuda/own_convolution.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/backend.h"
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/layer.h"
#include "kernels/memory.h"

namespace jostle::cuda {

namespace {

Stacked stacked(const at::Tensor& tensor, int rank) {
  if (!tensor.defined()) return {};
  return {
      pointer_into<std::byte>(tensor),
      tensor.dim() > rank ? static_cast<uint64_t>(tensor.stride(0) * tensor.element_size()) : 0};
}

bool is_aligned(Stacked tensor) {
  return (reinterpret_cast<uintptr_t>(tensor.data) | tensor.stride) % 16 == 0;
}

// The kernels read one dtype, in vectors, and count a trial's elements in 32 bits.
bool is_readable(const Convolution& convolution) {
  bool readable = has_storage(convolution.input.scalar_type());
  Convolution::for_each_tensor(convolution, [&](const at::Tensor& tensor, int rank) {
    if (!tensor.defined()) return;
    const int64_t elements = tensor.numel() / (tensor.dim() > rank ? tensor.size(0) : 1);
    const bool in_vectors = rank == 4 && tensor.size(-3) > 4;
    readable = readable && tensor.dtype() == convolution.input.dtype() && elements < INT32_MAX &&
               (!in_vectors || is_aligned(stacked(tensor, rank)));
  });
  return readable;
}

Layer describe(const Convolution& convolution) {
  const auto& [gain, shift, mean, variance, epsilon] = convolution.norm;
  const auto length = [](const at::Tensor& tensor, int axis) {
    return static_cast<int>(tensor.size(axis));
  };
  const at::Tensor& input = convolution.input;
  const at::Tensor& output = convolution.output;
  return {
      .storage = storage_of(input.scalar_type()),
      .tf32 = at::globalContext().allowTF32CuDNN(at::Float32Op::CONV),
      .trials = output.dim() > 4 ? length(output, 0) : 1,
      .samples = length(input, -4),
      .inputs = length(input, -3),
      .outputs = length(output, -3),
      .input_size = {length(input, -2), length(input, -1)},
      .size = convolution.size(),
      .window = convolution.window,
      .input = stacked(input, 4),
      .weight = stacked(convolution.weight, 4),
      .bias = stacked(convolution.bias, 1),
      .gain = stacked(gain, 1),
      .shift = stacked(shift, 1),
      .mean = stacked(mean, 1),
      .variance = stacked(variance, 1),
      .epsilon = static_cast<float>(epsilon),
      .residual = stacked(convolution.residual, 4),
      .activation = convolution.activation,
      .pools = convolution.pooling.has_value(),
      .pooling = convolution.pooling ? convolution.pooling->window : kOnePixel,
      .output_size = {length(output, -2), length(output, -1)},
      .output = pointer_into<std::byte>(output),
      .pixel_stride = static_cast<int>(output.stride(-1)),
  };
}

// The libraries' larger tiles win on long products that they can do in one kernel.
bool library_is_faster(const Convolution& convolution, const Layer& layer) {
  if (layer.trials > 1 || layer.splits() || layer.mean.data != nullptr ||
      layer.activation > Activation::kRelu)
    return false;
  if (convolution.is_linear)
    return layer.residual.data == nullptr && layer.activation == Activation::kNone;
  return layer.taps() > 1;
}

}  // namespace

bool is_hopper(at::Device device) {
  int major = 0;
  C10_CUDA_CHECK(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device.index()));
  return major == 9;
}

bool convolve_with_own_kernel(const Convolution& convolution) {
  if (!is_readable(convolution)) return false;
  const Layer layer = describe(convolution);
  const at::Device device = convolution.input.device();
  const cudaStream_t stream = c10::cuda::getCurrentCUDAStream();
  const bool in_vectors =
      is_aligned(layer.input) && is_aligned(layer.residual) && is_aligned({layer.output});
  const bool dense = convolution.weight.defined() && convolution.groups == 1;
  if (!dense) {
    const bool depthwise =
        convolution.groups == layer.inputs && convolution.groups == layer.outputs;
    if ((convolution.weight.defined() && !depthwise) || !in_vectors || !suits_channelwise(layer))
      return false;
    channelwise(layer, stream);
  } else if (is_hopper(device) && !convolution.is_linear && suits_stem(layer)) {
    stem(layer, stream);
  } else if (is_hopper(device) && in_vectors && is_aligned(layer.weight) &&
             suits_implicit_gemm(layer) && !library_is_faster(convolution, layer)) {
    implicit_gemm(layer,
                  pointer_into<std::byte>(empty_bytes(implicit_gemm_workspace(layer), device)),
                  stream);
  } else {
    return false;
  }
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return true;
}

bool normalise_layer(const LayerNorm& norm) {
  const auto& [input, gain, shift, output, epsilon] = norm;
  const int64_t width = input.size(-1);
  const auto is_readable = [&](const at::Tensor& tensor, int rank) {
    return tensor.dtype() == norm.input.dtype() && tensor.stride(-1) == 1 &&
           is_aligned(stacked(tensor, rank));
  };
  if (!has_storage(input.scalar_type()) || width % 4 != 0 || width > LayerNormLaunch::kWidest ||
      !is_readable(input, 2) || !is_readable(gain, 1) || !is_readable(shift, 1))
    return false;
  layer_norm({storage_of(input.scalar_type()),
              static_cast<uint32_t>(output.dim() > 2 ? output.size(0) : 1),
              static_cast<uint32_t>(input.size(-2)), static_cast<uint32_t>(width),
              stacked(input, 2), stacked(gain, 1), stacked(shift, 1), static_cast<float>(epsilon),
              pointer_into<std::byte>(output)},
             c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return true;
}

}  // namespace jostle::cuda
