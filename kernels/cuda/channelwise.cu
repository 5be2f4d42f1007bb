// Depthwise convolutions, and batch norms and activations that follow no convolution.
#include <algorithm>
#include <array>

#include "kernels/cuda/epilogue.cuh"

namespace jostle::cuda {

namespace {

constexpr int kThreads = 128;
constexpr int kMostGroups = 32;  // of channels in one block

// How many neighbours in a row one thread computes, sharing their inputs.
constexpr int run_length(int side, int stride) { return side != 0 && stride == 1 ? 8 : 4; }

// Runs are numbered down an image first, so that those which share rows are close in time.
struct Runs {
  Divider down;
  Divider across;
  int count;
  int in_block;
};

// A thread takes a group of kWidth channels. A kSide of 0 is no convolution.
template <class T, int kSide, int kStride, int kWidth = 4>
__global__ void __launch_bounds__(kThreads, 4)
    by_channel(const __grid_constant__ Layer layer, const Runs runs) {
  using Group = Pack<T, kWidth>;
  constexpr int kTaps = kSide * kSide;
  constexpr int kRun = run_length(kSide, kStride);
  constexpr int kSpan = kSide != 0 ? (kRun - 1) * kStride + kSide : kRun;
  __shared__ __align__(16) float weights[kTaps + 1][kWidth * kMostGroups + kWidth];
  __shared__ __align__(16) Affine affines[kWidth * kMostGroups];
  const uint32_t trial = blockIdx.z;
  const int first_channel = kWidth * blockIdx.x * blockDim.x;
  const int channels = min(kWidth * blockDim.x, layer.outputs - first_channel);
  const int rank = threadIdx.y * blockDim.x + threadIdx.x;
  if constexpr (kSide != 0) {
    // A group's taps are a whole number of groups.
    const T* source = layer.weight.of<T>(trial) + first_channel * kTaps;
    copy_in_block(
        channels * kTaps / kWidth,
        [&](uint32_t group) { return Group::at(source + kWidth * group); },
        [&](uint32_t group, const Group& values) {
#pragma unroll
          for (int i = 0; i < kWidth; ++i)
            weights[(kWidth * group + i) % kTaps][(kWidth * group + i) / kTaps] = values[i];
        });
  }
  if (rank < channels) affines[rank] = affine_of<T>(layer, trial, first_channel + rank);
  __syncthreads();
  if (kWidth * threadIdx.x >= channels) return;

  const int channel = first_channel + kWidth * threadIdx.x;
  const T* input = layer.input.of<T>(trial) + channel;
  const auto [height, width] = layer.input_size;
  const int end = min((blockIdx.y + 1) * runs.in_block, runs.count);
  for (int run = blockIdx.y * runs.in_block + threadIdx.y; run < end; run += blockDim.y) {
    // Without a window, memory is best read in its own order.
    const uint32_t outer = (kSide != 0 ? runs.down : runs.across).quotient(run);
    const int sample = (kSide != 0 ? runs.across : runs.down).quotient(outer);
    const int y = runs.down.remainder(kSide != 0 ? run : outer);
    const int x = runs.across.remainder(kSide != 0 ? outer : run) * kRun;
    const int left = x * kStride - layer.window.padding.width;
    const int top = y * kStride - layer.window.padding.height;
    const uint32_t columns = bits_inside(left, width, kSpan);
    const auto load = [&](int row) {
      const uint32_t inside = top + row >= 0 && top + row < height ? columns : 0;
      const T* line =
          stepped(input, (sample * height + top + row) * width + left, layer.input_stride);
      Lanes<Group, kSpan> pixels{};
#pragma unroll
      for (int i = 0; i < kSpan; ++i) {
        if ((inside >> i & 1U) != 0) pixels[i] = Group::at(stepped(line, i, layer.input_stride));
      }
      return pixels;
    };

    Lanes<float, kWidth * kRun> sums{};
    if constexpr (kSide == 0) {
      const auto pixels = load(0);
#pragma unroll
      for (int i = 0; i < kWidth * kRun; ++i) sums[i] = pixels[i / kWidth][i % kWidth];
    }
#pragma unroll(kSide == 3 ? 3 : 1)
    for (int row = 0; row < kSide; ++row) {
      const auto pixels = load(row);
#pragma unroll
      for (int tap = 0; tap < kSide; ++tap) {
        const auto weight =
            Pack<Fp32, kWidth>::at(&weights[row * kSide + tap][kWidth * threadIdx.x]);
#pragma unroll
        for (int i = 0; i < kWidth * kRun; ++i)
          sums[i] =
              fmaf(weight[i % kWidth], pixels[i / kWidth * kStride + tap][i % kWidth], sums[i]);
      }
    }

    Lanes<int, kRun> pixels;
#pragma unroll
    for (int i = 0; i < kRun; ++i)
      pixels[i] = x + i < layer.size.width
                      ? (sample * layer.size.height + y) * layer.size.width + x + i
                      : -1;
    Outlet<T, kWidth, kRun>(layer, trial, pixels, channel)
        .store(sums, affines + kWidth * threadIdx.x);
  }
}

using Kernel = void (*)(Layer, Runs);

int group_width(const Layer& layer) {
  return (layer.outputs | layer.output_stride) % 4 == 0 ? 4 : 2;
}

template <class T>
Kernel kernel_for(const Layer& layer) {
  const bool in_pairs = group_width(layer) == 2;
  if (layer.weight.data == nullptr) return in_pairs ? by_channel<T, 0, 1, 2> : by_channel<T, 0, 1>;
  const auto [size, stride, padding, dilation] = layer.window;
  if (size.height != size.width || stride.height != stride.width || stride.width > 2 ||
      dilation != Extent{1, 1})
    return nullptr;
  if (in_pairs) {
    if (size.width != 3) return nullptr;
    return stride.width == 1 ? by_channel<T, 3, 1, 2> : by_channel<T, 3, 2, 2>;
  }
  if (size.width == 3) return stride.width == 1 ? by_channel<T, 3, 1> : by_channel<T, 3, 2>;
  if (size.width == 5) return stride.width == 1 ? by_channel<T, 5, 1> : by_channel<T, 5, 2>;
  return size.width == 7 && stride.width == 1 ? by_channel<T, 7, 1> : nullptr;
}

}  // namespace

bool suits_channelwise(const Layer& layer) {
  return !layer.pools && !layer.prepares() && (layer.outputs | layer.output_stride) % 2 == 0 &&
         kernel_for<Fp32>(layer) != nullptr;
}

void channelwise(const Layer& layer, cudaStream_t stream) {
  const int groups = layer.outputs / group_width(layer);
  const int across = ceil_div(groups, kMostGroups);
  const int wide = ceil_div(groups, across);
  const dim3 block(wide, kThreads / wide);
  const int side = layer.weight.data != nullptr ? layer.window.size.width : 0;
  Runs runs{Divider(layer.size.height),
            Divider(ceil_div(layer.size.width, run_length(side, layer.window.stride.width)))};
  runs.count = layer.samples * layer.size.height * runs.across.divisor();
  // Enough blocks to fill any GPU, and no more, since each first fetches its weights.
  constexpr int kEnoughBlocks = 4000;
  const int rounds =
      ceil_div(ceil_div(runs.count, block.y), kEnoughBlocks / across / layer.trials + 1);
  runs.in_block = std::max(rounds, 2) * block.y;
  const std::array kernels{kernel_for<Fp32>(layer), kernel_for<Fp16>(layer),
                           kernel_for<Bf16>(layer)};
  const dim3 grid(across, ceil_div(runs.count, runs.in_block), layer.trials);
  kernels[static_cast<size_t>(layer.storage)]<<<grid, block, 0, stream>>>(layer, runs);
}

}  // namespace jostle::cuda
