// Each thread turns one vector of a row's first half with its partner in the second.
#include "kernels/cuda/kernels.h"
#include "kernels/cuda/pack.cuh"

namespace jostle::cuda {

namespace {

constexpr int kThreads = 256;

template <class T>
__global__ void __launch_bounds__(kThreads) rotate_pairs(const RotationLaunch launch) {
  const uint32_t pair = blockIdx.x * kThreads + threadIdx.x;
  if (pair >= launch.pairs) return;
  Lanes<uint32_t, StridedRows::kAxes> position;
  uint32_t row = launch.half.quotient(pair);
#pragma unroll
  for (int axis = 0; axis < StridedRows::kAxes; ++axis) {
    position[axis] = launch.sizes[axis].remainder(row);
    row = launch.sizes[axis].quotient(row);
  }
  const auto place_in = [&](const StridedRows& rows, int half) {
    std::byte* place =
        rows.data + 16 * (launch.half.remainder(pair) + half * launch.half.divisor());
#pragma unroll
    for (int axis = 0; axis < StridedRows::kAxes; ++axis)
      place += position[axis] * rows.strides[axis];
    return place;
  };

  Lanes<Vector<T>, 2> inputs;
  Lanes<Vector<T>, 2> cosines;
  Lanes<Vector<T>, 2> sines;
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    inputs[half] = Vector<T>::at(place_in(launch.input, half));
    cosines[half] = Vector<T>::at(place_in(launch.cosines, half));
    sines[half] = Vector<T>::at(place_in(launch.sines, half));
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    auto values = inputs[half].values();
#pragma unroll
    for (int i = 0; i < kVectorSize<T>; ++i) {
      const float partner = half == 0 ? -inputs[1][i] : inputs[0][i];
      values[i] = fmaf(partner, sines[half][i], values[i] * cosines[half][i]);
    }
    Vector<T>::nearest(values).store(place_in(launch.output, half));
  }
}

}  // namespace

void rotate(const RotationLaunch& launch, cudaStream_t stream) {
  with_type(launch.storage, [&]<class T>(T) {
    rotate_pairs<T><<<ceil_div(launch.pairs, kThreads), kThreads, 0, stream>>>(launch);
  });
}

}  // namespace jostle::cuda
