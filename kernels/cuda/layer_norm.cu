// One warp holds each row in registers, so the row is read once.
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pack.cuh"

namespace jostle::cuda {

namespace {

constexpr int kWarps = 4;

template <class T, int kQuads>
__global__ void __launch_bounds__(32 * kWarps) normalise(const LayerNormLaunch launch) {
  using Quad = Pack<T, 4>;
  const size_t row = blockIdx.x * kWarps + threadIdx.y;
  if (row >= launch.rows) return;
  const uint32_t trial = blockIdx.y;
  const uint32_t quads = launch.width / 4;
  const auto each_quad = [&](auto visit) {
#pragma unroll
    for (int i = 0; i < kQuads; ++i) {
      if (32 * i + threadIdx.x < quads) visit(i, 32 * i + threadIdx.x);
    }
  };

  Lanes<Quad, kQuads> held;
  each_quad([&](int i, uint32_t quad) {
    held[i] = Quad::at(launch.input.of<Quad>(trial) + row * quads + quad);
  });
  const auto average = [&](auto term) {
    float sum = 0;
    each_quad([&](int i, uint32_t /*quad*/) {
#pragma unroll
      for (const float value : held[i].values().lane) sum += term(value);
    });
    return over_lanes<32>(sum, std::plus()) / launch.width;
  };
  const float mean = launch.centres ? average([](float value) { return value; }) : 0;
  const float scale = rsqrtf(average([&](float value) { return (value - mean) * (value - mean); }) +
                             launch.epsilon);
  each_quad([&](int i, uint32_t quad) {
    auto values = held[i].values();
    const auto gains = Quad::at(launch.gain.of<Quad>(trial) + quad);
    const Quad shifts =
        launch.shift.data != nullptr ? Quad::at(launch.shift.of<Quad>(trial) + quad) : Quad{};
#pragma unroll
    for (int c = 0; c < 4; ++c) values[c] = fmaf((values[c] - mean) * scale, gains[c], shifts[c]);
    Quad::nearest(values).store(reinterpret_cast<Quad*>(launch.output) +
                                (trial * size_t{launch.rows} + row) * quads + quad);
  });
}

}  // namespace

void layer_norm(const LayerNormLaunch& launch, cudaStream_t stream) {
  with_type(launch.storage, [&]<class T>(T) {
    const auto kernel = launch.width <= 256    ? normalise<T, 2>
                        : launch.width <= 1024 ? normalise<T, 8>
                                               : normalise<T, LayerNormLaunch::kWidest / 128>;
    kernel<<<dim3(ceil_div(launch.rows, kWarps), launch.trials), dim3(32, kWarps), 0, stream>>>(
        launch);
  });
}

}  // namespace jostle::cuda
