#include "kernels/cuda/own_convolution.h"

#include <ATen/Context.h>
#include <c10/cuda/CUDAException.h>
#include <c10/cuda/CUDAStream.h>

#include "kernels/backend.h"
#include "kernels/cuda/layer.h"
#include "kernels/cuda/stacked_tensors.h"
#include "kernels/memory.h"

namespace jostle::cuda {

namespace {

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

Norm describe(const BatchNorm& norm) {
  return {stacked(norm.gain, 1), stacked(norm.shift, 1), stacked(norm.mean, 1),
          stacked(norm.variance, 1), static_cast<float>(norm.epsilon)};
}

Layer describe(const Convolution& convolution) {
  const Extent size = convolution.size();
  const auto stride_of = [](const at::Tensor& images) {
    return static_cast<int>(pixel_stride_of(images).value_or(0));
  };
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
      .size = size,
      .window = convolution.window,
      .area = Divider(size.height * size.width),
      .line = Divider(size.width),
      .input = stacked(input, 4),
      .input_stride = stride_of(input),
      .weight = stacked(convolution.weight, 4),
      .input_norm = describe(convolution.input_norm),
      .input_activation = convolution.input_activation,
      .gate = stacked(convolution.gate, 4),
      .bias = stacked(convolution.bias, 1),
      .norm = describe(convolution.norm),
      .residual = stacked(convolution.residual, 4),
      .activation = convolution.activation,
      .pools = convolution.pooling.has_value(),
      .pooling = convolution.pooling ? convolution.pooling->window : kOnePixel,
      .output_size = {length(output, -2), length(output, -1)},
      .output = pointer_into<std::byte>(output),
      .output_stride = stride_of(output),
  };
}

// The libraries' larger tiles win on long products that they can do in one kernel.
bool library_is_faster(const Convolution& convolution, const Layer& layer) {
  if (convolution.is_linear || layer.trials > 1 || layer.splits() || convolution.norm.defined() ||
      layer.prepares() || layer.activation > Activation::kRelu)
    return false;
  return layer.taps() > 1 || layer.inputs >= 2048;
}

bool is_in_vectors(const Layer& layer) {
  return std::ranges::all_of(
      std::array{layer.input, layer.weight, layer.gate, layer.residual, Stacked{layer.output}},
      is_aligned);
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
  const bool in_vectors = is_in_vectors(layer);
  const bool dense = convolution.weight.defined() && convolution.groups == 1;
  const bool is_first = layer.inputs <= 4 && !convolution.is_linear && !layer.prepares();

  if (dense && !is_hopper(device)) return false;
  if (!dense) {
    const bool depthwise =
        convolution.groups == layer.inputs && convolution.groups == layer.outputs;
    if ((convolution.weight.defined() && !depthwise) || !in_vectors || !suits_channelwise(layer))
      return false;
    channelwise(layer, stream);
  } else if ((is_first || in_vectors) && suits_narrow_gemm(layer)) {
    narrow_gemm(layer, stream);
  } else if (is_first && suits_stem(layer)) {
    stem(layer, stream);
  } else if (in_vectors && suits_halo(layer)) {
    halo(layer, stream);
  } else if (in_vectors && suits_implicit_gemm(layer) && !library_is_faster(convolution, layer)) {
    implicit_gemm({layer},
                  pointer_into<std::byte>(empty_bytes(implicit_gemm_workspace(layer), device)),
                  stream);
  } else {
    return false;
  }
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return true;
}

bool convolve_group(const ConvolutionGroup& group) {
  const auto fit = [](const std::optional<Convolution>& convolution) -> std::optional<Layer> {
    if (!convolution || !is_readable(*convolution)) return std::nullopt;
    const Layer layer = describe(*convolution);
    const bool suits = is_in_vectors(layer) && suits_implicit_gemm(layer) && !layer.splits() &&
                       !suits_halo(layer) && !suits_narrow_gemm(layer);
    return suits ? std::optional(layer) : std::nullopt;
  };
  const auto main = fit(group.main);
  if (!main || !is_hopper(group.main.input.device())) return false;
  const Layers layers{*main, fit(group.shortcut), fit(group.follower)};
  if (layers.shortcut.has_value() != group.shortcut.has_value() ||
      layers.follower.has_value() != group.follower.has_value())
    return false;
  // A block that feeds a follower makes whole rows, so it takes this many to fill the GPU.
  constexpr int64_t kEnoughPixels = 16384;
  if (group.follower && int64_t{main->pixels()} * main->trials < kEnoughPixels) return false;
  implicit_gemm(layers, nullptr, c10::cuda::getCurrentCUDAStream());
  C10_CUDA_KERNEL_LAUNCH_CHECK();
  return true;
}

}  // namespace jostle::cuda
