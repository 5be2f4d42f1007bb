// ATen's channels-last pooling also computes indices and moves several times the bytes it must.
#include "kernels/cuda/epilogue.cuh"
#include "kernels/cuda/kernels.h"

namespace jostle::cuda {
namespace {

constexpr int kThreads = 256;

template <class T>
constexpr int kPackSize = 16 / sizeof(T);

// kSide is the window's height and width where they are known, so that all its loads overlap.
template <class T, int kSide>
__global__ void __launch_bounds__(kThreads) pool(const PoolLaunch launch, uint32_t total) {
  const uint32_t index = blockIdx.x * kThreads + threadIdx.x;
  if (index >= total) return;
  const Window& window = launch.window;
  const uint32_t packs = launch.channels / kPackSize<T>;
  const uint32_t pixel = index / packs;
  const uint32_t line = pixel / launch.output_size.width;
  const int top = line % launch.output_size.height * window.stride.height - window.padding.height;
  const int left = pixel % launch.output_size.width * window.stride.width - window.padding.width;
  const auto [height, width] = launch.input_size;
  const auto* image = static_cast<const Pack<T, kPackSize<T>>*>(launch.input) +
                      size_t{line / launch.output_size.height} * height * width * packs +
                      index % packs;

  Lanes<float, kPackSize<T>> largest;
  for (float& value : largest.lane) value = -INFINITY;
#pragma unroll
  for (int row = 0; row < (kSide != 0 ? kSide : window.size.height); ++row) {
#pragma unroll
    for (int column = 0; column < (kSide != 0 ? kSide : window.size.width); ++column) {
      // A place in the padding reads the nearest pixel, which lies in the window too.
      const int y = min(max(top + row, 0), height - 1);
      const int x = min(max(left + column, 0), width - 1);
      const Pack<T, kPackSize<T>> pack = image[static_cast<size_t>(y * width + x) * packs];
#pragma unroll
      for (int i = 0; i < kPackSize<T>; ++i) {
        largest[i] = larger(largest[i], pack.items[i].value());
      }
    }
  }
  static_cast<Pack<T, kPackSize<T>>*>(launch.output)[index] =
      Pack<T, kPackSize<T>>::nearest(largest);
}

template <class T>
void launch_pool(const PoolLaunch& launch, cudaStream_t stream) {
  const uint32_t total = launch.samples * launch.output_size.height * launch.output_size.width *
                         (launch.channels / kPackSize<T>);
  const auto kernel = launch.window.size == Extent{3, 3}   ? pool<T, 3>
                      : launch.window.size == Extent{2, 2} ? pool<T, 2>
                                                           : pool<T, 0>;
  kernel<<<(total + kThreads - 1) / kThreads, kThreads, 0, stream>>>(launch, total);
}

}  // namespace

void max_pool(const PoolLaunch& launch, cudaStream_t stream) {
  const std::array by_storage{launch_pool<Fp32>, launch_pool<Fp16>, launch_pool<Bf16>};
  by_storage[static_cast<size_t>(launch.storage)](launch, stream);
}

}  // namespace jostle::cuda
