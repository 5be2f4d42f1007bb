// ATen's channels-last pooling moves several times the bytes that it must, or moves them slowly.
#include <algorithm>
#include <array>

#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pack.cuh"

namespace jostle::cuda {
namespace {

constexpr int kThreads = 256;

// kSide is the window's height and width where they are known, so that all its loads overlap.
template <class T, int kSide, bool kAverages>
__global__ void __launch_bounds__(kThreads) pool_windows(const PoolLaunch launch, uint32_t total) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= total) return;
  const Window& window = launch.window;
  const uint32_t vectors = launch.channels / kVectorSize<T>;
  const uint32_t pixel = index / vectors;
  const uint32_t line = pixel / launch.output_size.width;
  const int top = line % launch.output_size.height * window.stride.height - window.padding.height;
  const int left = pixel % launch.output_size.width * window.stride.width - window.padding.width;
  const auto [height, width] = launch.input_size;
  const auto* image = static_cast<const Vector<T>*>(launch.input) +
                      size_t{line / launch.output_size.height} * height * width * vectors +
                      index % vectors;

  Vector<T> largest;
  Lanes<float, kVectorSize<T>> sums{};
#pragma unroll
  for (int row = 0; row < (kSide != 0 ? kSide : window.size.height); ++row) {
#pragma unroll
    for (int column = 0; column < (kSide != 0 ? kSide : window.size.width); ++column) {
      // A place in the padding reads the nearest pixel, which lies in the window too.
      const int y = min(max(top + row, 0), height - 1);
      const int x = min(max(left + column, 0), width - 1);
      const auto next = Vector<T>::at(image + static_cast<size_t>(y * width + x) * vectors);
      largest = row + column == 0 ? next : larger(largest, next);
#pragma unroll
      for (int i = 0; i < kVectorSize<T>; ++i) sums[i] += next[i];
    }
  }
#pragma unroll
  for (float& sum : sums.lane) sum *= 1.0F / (window.size.height * window.size.width);
  (kAverages ? Vector<T>::nearest(sums) : largest)
      .store(static_cast<Vector<T>*>(launch.output) + index);
}

// Each row of threads sums some of an image's pixels, and the first row adds up those sums.
template <class T>
__global__ void __launch_bounds__(4 * kThreads) average_images(const PoolLaunch launch) {
  extern __shared__ float parts[];
  const uint32_t vectors = launch.channels / kVectorSize<T>;
  const uint32_t vector = min(blockIdx.y * blockDim.x + threadIdx.x, vectors - 1);
  const uint32_t pixels = launch.input_size.height * launch.input_size.width;
  const auto* image =
      static_cast<const Vector<T>*>(launch.input) + size_t{blockIdx.x} * pixels * vectors + vector;
  Lanes<float, kVectorSize<T>> sums{};
#pragma unroll 4
  for (size_t pixel = threadIdx.y; pixel < pixels; pixel += blockDim.y) {
    const auto next = Vector<T>::at(image + pixel * vectors);
#pragma unroll
    for (int i = 0; i < kVectorSize<T>; ++i) sums[i] += next[i];
  }
  const auto part = [&](uint32_t row, int i) -> float& {
    return parts[(i * blockDim.y + row) * blockDim.x + threadIdx.x];
  };
  for (uint32_t rows = blockDim.y; rows > 1;) {
    const uint32_t kept = (rows + 1) / 2;
#pragma unroll
    for (int i = 0; i < kVectorSize<T>; ++i) {
      if (threadIdx.y >= kept && threadIdx.y < rows) part(threadIdx.y, i) = sums[i];
    }
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kVectorSize<T>; ++i) {
      if (threadIdx.y + kept < rows) sums[i] += part(threadIdx.y + kept, i);
    }
    rows = kept;
  }
  if (threadIdx.y != 0 || blockIdx.y * blockDim.x + threadIdx.x != vector) return;
#pragma unroll
  for (float& sum : sums.lane) sum /= pixels;
  Vector<T>::nearest(sums).store(static_cast<Vector<T>*>(launch.output) +
                                 size_t{blockIdx.x} * vectors + vector);
}

template <class T>
void launch_pool(const PoolLaunch& launch, cudaStream_t stream) {
  const int vectors = launch.channels / kVectorSize<T>;
  const Extent size = launch.window.size;
  if (launch.averages && size == launch.input_size) {
    constexpr int kPixelsEach = 12;
    const int across = ceil_div(vectors, 32);
    const int wide = ceil_div(vectors, across);
    const dim3 block(wide,
                     std::min(size.height * size.width / kPixelsEach + 1, 4 * kThreads / wide));
    average_images<T><<<dim3(launch.samples, across), block,
                        block.x * block.y * kVectorSize<T> * sizeof(float), stream>>>(launch);
    return;
  }
  const uint32_t total =
      launch.samples * launch.output_size.height * launch.output_size.width * vectors;
  const auto kernel =
      launch.averages ? size == Extent{2, 2} ? pool_windows<T, 2, true> : pool_windows<T, 0, true>
      : size == Extent{3, 3} ? pool_windows<T, 3, false>
      : size == Extent{2, 2} ? pool_windows<T, 2, false>
                             : pool_windows<T, 0, false>;
  kernel<<<ceil_div(total, kThreads), kThreads, 0, stream>>>(launch, total);
}

}  // namespace

void pool(const PoolLaunch& launch, cudaStream_t stream) {
  const std::array by_storage{launch_pool<Fp32>, launch_pool<Fp16>, launch_pool<Bf16>};
  by_storage[static_cast<size_t>(launch.storage)](launch, stream);
}

}  // namespace jostle::cuda
