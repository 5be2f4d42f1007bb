// Depthwise convolutions, and batch norms and activations that follow no convolution.
#include <algorithm>
#include <array>

#include "kernels/cuda/epilogue.cuh"

namespace jostle::cuda {

namespace {

constexpr int kThreads = 256;
constexpr int kRun = 4;  // neighbours in a row that one thread computes, sharing their inputs
constexpr int kMostQuads = 32;  // of channels in one block

// A kSide of 0 is no convolution.
template <class T, int kSide, int kStride>
__global__ void __launch_bounds__(kThreads) by_channel(const __grid_constant__ Layer layer) {
  using Quad = Pack<T, 4>;
  constexpr int kTaps = kSide * kSide;
  __shared__ Pack<Fp32, 4> weights[kTaps + 1][kMostQuads];
  __shared__ Affine affines[4 * kMostQuads];
  const uint32_t trial = blockIdx.z;
  const int first_channel = 4 * blockIdx.y * blockDim.x;
  const int channels = min(4 * blockDim.x, layer.outputs - first_channel);
  const int rank = threadIdx.y * blockDim.x + threadIdx.x;
  if (rank < channels) affines[rank] = affine_of<T>(layer, trial, first_channel + rank);
  if constexpr (kSide != 0) {
#pragma unroll 8

    for (int i = rank; i < channels * kTaps; i += blockDim.x * blockDim.y) {
      weights[i % kTaps][i / kTaps / 4].items[i / kTaps % 4] = {
          layer.weight.of<T>(trial)[first_channel * kTaps + i].value()};
    }
  }
  __syncthreads();
  if (4 * threadIdx.x >= channels) return;

  const int channel = first_channel + 4 * threadIdx.x;
  const auto [height, width] = layer.input_size;
  const int runs_in_row = (layer.size.width + kRun - 1) / kRun;
  const int runs = layer.samples * layer.size.height * runs_in_row;
  for (int run = blockIdx.x * blockDim.y + threadIdx.y; run < runs; run += gridDim.x * blockDim.y) {
    const int line = run / runs_in_row;
    const int x = run % runs_in_row * kRun;
    const T* image = layer.input.of<T>(trial) +
                     static_cast<size_t>(line / layer.size.height) * height * width * layer.inputs +
                     channel;
    const auto load = [&](int y, int column) {
      const bool inside = y >= 0 && y < height && column >= 0 && column < width;
      return (inside ? *reinterpret_cast<const Quad*>(image + (y * width + column) * layer.inputs)
                     : Quad{})
          .values();
    };

    Lanes<Lanes<float, 4>, kRun> sums{};
    const int top = line % layer.size.height * kStride - layer.window.padding.height;
    if constexpr (kSide == 0) {
#pragma unroll
      for (int i = 0; i < kRun; ++i) sums[i] = load(top, x + i);
    }
#pragma unroll(kSide == 3 ? 3 : 1)
    for (int row = 0; row < kSide; ++row) {
      Lanes<Lanes<float, 4>, (kRun - 1) * kStride + kSide> pixels;
#pragma unroll
      for (int i = 0; i < (kRun - 1) * kStride + kSide; ++i)
        pixels[i] = load(top + row, x * kStride - layer.window.padding.width + i);
#pragma unroll
      for (int tap = 0; tap < kSide; ++tap) {
        const auto weight = weights[row * kSide + tap][threadIdx.x].values();
#pragma unroll
        for (int i = 0; i < 4 * kRun; ++i) {
          sums[i / 4][i % 4] =
              fmaf(weight[i % 4], pixels[i / 4 * kStride + tap][i % 4], sums[i / 4][i % 4]);
        }
      }
    }

#pragma unroll
    for (int i = 0; i < kRun; ++i) {
      if (x + i >= layer.size.width) break;
      const size_t pixel = static_cast<size_t>(line) * layer.size.width + x + i;
      Lanes<float, 4> residual{};
      if (layer.residual.data != nullptr) {
        residual = reinterpret_cast<const Quad*>(layer.residual.of<T>(trial) +
                                                 pixel * layer.outputs + channel)
                       ->values();
      }
#pragma unroll
      for (int c = 0; c < 4; ++c)
        sums[i][c] = affines[4 * threadIdx.x + c](sums[i][c]) + residual[c];
      activate<T>(sums[i], layer.activation);
      T* output = reinterpret_cast<T*>(layer.output) +
                  (size_t{trial} * layer.pixels() + pixel) * layer.pixel_stride;
      *reinterpret_cast<Quad*>(output + channel) = Quad::nearest(sums[i]);
    }
  }
}

using Kernel = void (*)(Layer);

template <class T>
Kernel kernel_for(const Layer& layer) {
  if (layer.weight.data == nullptr) return by_channel<T, 0, 1>;
  const auto [size, stride, padding, dilation] = layer.window;
  if (size.height != size.width || stride.height != stride.width || stride.width > 2 ||
      dilation != Extent{1, 1})
    return nullptr;
  if (size.width == 3) return stride.width == 1 ? by_channel<T, 3, 1> : by_channel<T, 3, 2>;
  if (size.width == 5) return stride.width == 1 ? by_channel<T, 5, 1> : by_channel<T, 5, 2>;
  return size.width == 7 && stride.width == 1 ? by_channel<T, 7, 1> : nullptr;
}

}  // namespace

bool suits_channelwise(const Layer& layer) {
  return !layer.pools && layer.outputs % 4 == 0 && layer.pixel_stride % 4 == 0 &&
         kernel_for<Fp32>(layer) != nullptr;
}

void channelwise(const Layer& layer, cudaStream_t stream) {
  const int quads = layer.outputs / 4;
  const int across = (quads + kMostQuads - 1) / kMostQuads;
  const int wide = (quads + across - 1) / across;
  const dim3 block(wide, kThreads / wide);
  // Enough blocks to fill any GPU, and no more, since each first fetches its weights.
  constexpr int kEnoughBlocks = 780;
  const int runs = layer.samples * layer.size.height * ((layer.size.width + kRun - 1) / kRun);
  const int along = std::min<int>((runs + 2 * block.y - 1) / (2 * block.y),
                                  kEnoughBlocks / across / layer.trials + 1);
  const std::array kernels{kernel_for<Fp32>(layer), kernel_for<Fp16>(layer),
                           kernel_for<Bf16>(layer)};
  kernels[static_cast<size_t>(
      layer.storage)]<<<dim3(along, across, layer.trials), block, 0, stream>>>(layer);
}

}  // namespace jostle::cuda
