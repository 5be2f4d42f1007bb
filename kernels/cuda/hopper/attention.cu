// Attention with a bias, in 16 bits. Each warp takes 16 queries through the keys, 64 at a time, and
// rescales its sums as the largest score grows. Nothing passes through shared memory: the order of
// a sum is free, so each lane's 16 bytes of a row serve as they come.
#include "kernels/cuda/hopper/warp_products.cuh"
#include "kernels/cuda/kernels.h"

namespace jostle::cuda {

namespace {

constexpr int kWarps = 4;
constexpr int kQueries = 16;
constexpr int kKeys = 64;
constexpr int kStepWidth = 32;  // what the four lanes of a row hold

// Over the four lanes that share a row.
template <class Combine>
__device__ float across_row(float value, Combine combine) {
  value = combine(value, __shfl_xor_sync(~0U, value, 1));
  return combine(value, __shfl_xor_sync(~0U, value, 2));
}

template <Math kMath, int kSteps>
__global__ void __launch_bounds__(32 * kWarps, kSteps == 1   ? 4
                                               : kSteps == 2 ? 3
                                                             : 2)
    attend_in_warps(const __grid_constant__ AttentionLaunch launch, Divider tiles, uint32_t warps) {
  using T = Stored<kMath>;
  const uint32_t warp = blockIdx.x * kWarps + threadIdx.x / 32;
  if (warp >= warps) return;
  const int row = threadIdx.x % 32 / 4;
  const int part = threadIdx.x % 4;
  const int first_query = tiles.remainder(warp) * kQueries + row;
  const uint32_t head = tiles.quotient(warp);
  const uint32_t sample = launch.heads.quotient(head);
  const auto head_in = [&](const StridedRows& rows, const Divider& samples) {
    return rows.data + launch.heads.remainder(head) * rows.strides[1] +
           samples.remainder(sample) * rows.strides[2] +
           launch.samples.quotient(sample) * rows.strides[3];
  };
  const auto is_inside = [&](int step) { return step * kStepWidth + 8 * part < launch.width; };
  const auto place_in = [&](const StridedRows& rows, int position, int step) {
    return head_in(rows, launch.samples) + position * rows.strides[0] + 16 * (4 * step + part);
  };
  const auto read = [&](const StridedRows& rows, int position, int count, int step) {
    Vector<T> vector{};
    if (position < count && is_inside(step)) vector = Vector<T>::at(place_in(rows, position, step));
    return vector;
  };

  Lanes<Lanes<Vector<T>, kSteps>, 2> queries;
#pragma unroll
  for (int i = 0; i < 2 * kSteps; ++i)
    queries[i % 2][i / 2] =
        read(launch.queries, first_query + i % 2 * 8, launch.query_count, i / 2);
  Lanes<Lanes<float, 8 * kSteps>, 2> sums{};
  Lanes<float, 2> largest{{-INFINITY, -INFINITY}};
  Lanes<float, 2> totals{};

  for (int first_key = 0; first_key < launch.key_count; first_key += kKeys) {
    Lanes<Lanes<float, kKeys / 4>, 2> scores{};
#pragma unroll
    for (int i = 0; i < kKeys / 8 * kSteps; ++i) {
      const int group = i / kSteps;
      const int step = i % kSteps;
      const auto key = read(launch.keys, first_key + 8 * group + row, launch.key_count, step);
#pragma unroll
      for (int word = 0; word < 4; word += 2)
        multiply_in_warp<kMath>(&scores[0][2 * group], &scores[1][2 * group],
                                &queries[0][step].words[word], &queries[1][step].words[word],
                                &key.words[word]);
    }

#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const auto* biases = reinterpret_cast<const T*>(
          head_in(launch.bias, launch.bias_period) +
          min(first_query + 8 * half, launch.query_count - 1) * launch.bias.strides[0]);
      float top = largest[half];
#pragma unroll
      for (int i = 0; i < kKeys / 4; ++i) {
        const int key = first_key + i / 2 * 8 + 2 * part + i % 2;
        const bool is_key = key < launch.key_count;
        const float bias = is_key && launch.bias.data != nullptr ? biases[key].value() : 0;
        scores[half][i] = is_key ? fmaf(scores[half][i], launch.scale, bias) : -INFINITY;
        top = fmaxf(top, scores[half][i]);
      }
      top = across_row(top, [](float a, float b) { return fmaxf(a, b); });
      // A row may be masked until a later key.
      const float base = top == -INFINITY ? 0 : top;
      const float decay = power_of_two((largest[half] - base) * kLog2E);
      largest[half] = top;
      totals[half] *= decay;
#pragma unroll
      for (float& sum : sums[half].lane) sum *= decay;
#pragma unroll
      for (float& score : scores[half].lane)
        totals[half] += score = power_of_two((score - base) * kLog2E);
    }

#pragma unroll
    for (int i = 0; i < kKeys / 16 * kSteps; ++i) {
      const int group = i / kSteps;
      const int step = i % kSteps;
      const auto upper = Pack<T, 4>::nearest(scores[0], 4 * group);
      const auto lower = Pack<T, 4>::nearest(scores[1], 4 * group);
      const auto near = read(launch.values, first_key + 16 * group + row, launch.key_count, step);
      const auto far =
          read(launch.values, first_key + 16 * group + 8 + row, launch.key_count, step);
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const uint32_t columns[2]{transposed(near.words[word]), transposed(far.words[word])};
        multiply_in_warp<kMath>(&sums[0][8 * step + 2 * word], &sums[1][8 * step + 2 * word],
                                upper.words.lane, lower.words.lane, columns);
      }
    }
  }

#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const float share = 1 / across_row(totals[half], [](float a, float b) { return a + b; });
    const int query = first_query + 8 * half;
#pragma unroll
    for (float& sum : sums[half].lane) sum *= share;
#pragma unroll
    for (int step = 0; step < kSteps; ++step)
      Vector<T>::nearest(sums[half], 8 * step)
          .store_if(query < launch.query_count && is_inside(step),
                    place_in(launch.output, query, step));
  }
}

template <Math kMath>
auto kernel_for(int width) {
  return width <= kStepWidth       ? attend_in_warps<kMath, 1>
         : width <= 2 * kStepWidth ? attend_in_warps<kMath, 2>
                                   : attend_in_warps<kMath, AttentionLaunch::kWidest / kStepWidth>;
}

}  // namespace

void attend(const AttentionLaunch& launch, cudaStream_t stream) {
  const Divider tiles(ceil_div(launch.query_count, kQueries));
  const uint32_t warps =
      launch.trials * launch.samples.divisor() * launch.heads.divisor() * tiles.divisor();
  const auto kernel = launch.storage == Storage::kFp16 ? kernel_for<Math::kFp16>(launch.width)
                                                       : kernel_for<Math::kBf16>(launch.width);
  kernel<<<ceil_div(warps, kWarps), 32 * kWarps, 0, stream>>>(launch, tiles, warps);
}

}  // namespace jostle::cuda
