// Attention in 16 bits. A block of one warpgroup takes 64 queries through the keys, 64 at a time,
// and rescales its sums as the largest score grows. A multiprocessor holds several blocks, so that
// some multiply while others load or take exponentials.
#include "kernels/cuda/hopper/copy_engine.cuh"
#include "kernels/cuda/hopper/tensor_maps.h"
#include "kernels/cuda/kernels.h"

namespace jostle::cuda {

namespace {

constexpr int kRows = 64;     // queries of a block, or keys of a stage
constexpr int kFewKeys = 16;  // a class token leaves a last stage with no more than these
constexpr int kStages = 2;

struct Problem {
  CUtensorMap queries;
  CUtensorMap keys;
  CUtensorMap values;
  CUtensorMap output;
  AttentionLaunch launch;
  Divider tiles;  // of one head's queries
};

// kRows rows of a head lie in shared memory as slices of up to 64 columns.
template <int kWidth>
struct alignas(1024) Tile {
  static constexpr int kColumns = kWidth < 64 ? kWidth : 64;
  static constexpr int kSlices = kWidth / kColumns;
  static constexpr int kRowBytes = 2 * kColumns;

  std::byte slices[kSlices][kRows * kRowBytes];

  __device__ uint64_t matrix(int row, int column) const {
    return swizzled_matrix(shared_address(slices[column / kColumns]), kRowBytes) +
           (row * kRowBytes + column % kColumns * 2) / 16;
  }
  __device__ std::byte* place_of(int row, int column) {
    const int byte = row * kRowBytes + column % kColumns * 2;
    return slices[column / kColumns] + (byte ^ byte / 128 % (kRowBytes / 16) * 16);
  }
};

template <int kWidth>
struct Room {
  Tile<kWidth> queries;  // and then the results
  Tile<kWidth> keys[kStages];
  Tile<kWidth> values[kStages];
  Barrier full[kStages];
};

template <Math kMath, int kWidth>
class Queries {
 public:
  __device__ Queries(const Problem& problem, Room<kWidth>& room)
      : problem_(problem), launch_(problem.launch), room_(room) {
    const uint32_t head = problem.tiles.quotient(blockIdx.x);
    const uint32_t sample = launch_.heads.quotient(head);
    first_query_ = problem.tiles.remainder(blockIdx.x) * kRows;
    head_ = launch_.heads.remainder(head);
    sample_ = launch_.samples.remainder(sample);
    trial_ = launch_.samples.quotient(sample);
    key_count_ = launch_.causal ? min(launch_.key_count, first_query_ + kRows) : launch_.key_count;
  }

  __device__ __forceinline__ void run() {
    if (threadIdx.x == 0) {
      for (Barrier& full : room_.full) full.init(1);
      publish_shared();
#pragma unroll 1
      for (int turn = 0; turn < kStages && turn * kRows < key_count_; ++turn) fetch(turn);
    }
    __syncthreads();
    int turn = 0;
    for (; turn * kRows + kFewKeys < key_count_; ++turn) {
      take_keys<kRows>(turn);
      if ((turn + kStages) * kRows >= key_count_) continue;
      __syncthreads();
      if (threadIdx.x == 0) fetch(turn + kStages);
    }
    if (turn * kRows < key_count_) take_keys<kFewKeys>(turn);
    store();
  }

 private:
  using T = Stored<kMath>;
  using Rows = Tile<kWidth>;
  using Pair = Pack<T, 2>;

  // Of this thread's scores or sums, item i is in its first or its second row.
  __device__ static int half_of(int i) { return i / 2 % 2; }
  __device__ static int row_of(int i) {
    return threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + half_of(i) * 8;
  }
  __device__ static int offset_of(int i) { return i / 4 * 8 + i % 2; }
  __device__ static int column_of(int i) { return threadIdx.x % 4 * 2 + offset_of(i); }

  // The queries come with the first keys.
  __device__ __forceinline__ void fetch(int turn) {
    Barrier& full = room_.full[turn % kStages];
    const auto load = [&](Rows& rows, const CUtensorMap& map, int position, int head) {
      for (int slice = 0; slice < Rows::kSlices; ++slice)
        load_box(rows.slices[slice], map, full, slice * Rows::kColumns, position, head, sample_,
                 trial_);
    };
    full.arrive_expecting((turn == 0 ? 3 : 2) * sizeof(Rows));
    if (turn == 0) load(room_.queries, problem_.queries, first_query_, head_);
    load(room_.keys[turn % kStages], problem_.keys, turn * kRows, launch_.sharing.quotient(head_));
    load(room_.values[turn % kStages], problem_.values, turn * kRows,
         launch_.sharing.quotient(head_));
  }

  template <int kKeys>
  __device__ __forceinline__ void take_keys(int turn) {
    const int stage = turn % kStages;
    room_.full[stage].wait(turn / kStages % 2);
    Lanes<float, kKeys / 2> scores;
    begin_products();
#pragma unroll
    for (int column = 0; column < kWidth; column += 16)
      multiply<kMath>(scores, room_.queries.matrix(0, column), room_.keys[stage].matrix(0, column),
                      column > 0);
    end_products();
    await_products<0>();
    pin(scores);

    const int seen_by_all = launch_.causal ? min(first_query_, key_count_) : key_count_;
    if (launch_.bias.data != nullptr || turn * kRows + kKeys > seen_by_all) {
      if (launch_.bias.data != nullptr) add_bias(scores, turn * kRows);
      hide_unseen(scores, turn * kRows);
    }
    weigh(scores);
    Lanes<uint32_t, 4> weights[kKeys / 16];
#pragma unroll
    for (int step = 0; step < kKeys / 16; ++step) {
      weights[step] = Vector<T>::nearest(scores, 8 * step).words;
      pin(weights[step]);
    }
#pragma unroll
    for (auto& sums : sums_) pin(sums);
    begin_products();
#pragma unroll
    for (int i = 0; i < kKeys / 16 * Rows::kSlices; ++i) {
      const int step = i / Rows::kSlices;
      const int slice = i % Rows::kSlices;
      multiply<kMath, Right::kByColumn>(
          sums_[slice], weights[step],
          room_.values[stage].matrix(16 * step, slice * Rows::kColumns), true);
    }
    end_products();
    await_products<0>();
#pragma unroll
    for (auto& sums : sums_) pin(sums);
  }

  template <int kCount>
  __device__ __forceinline__ void add_bias(Lanes<float, kCount>& scores, int first_key) const {
    const StridedRows& bias = launch_.bias;
    const std::byte* of_head = bias.data + head_ * bias.strides[1] +
                               launch_.bias_period.remainder(sample_) * bias.strides[2] +
                               trial_ * bias.strides[3];
    const int own_key = first_key + column_of(0);
    const T* rows[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int query = min(first_query_ + row_of(2 * half), launch_.query_count - 1);
      rows[half] =
          stepped(reinterpret_cast<const T*>(of_head + query * bias.strides[0]), own_key, 1);
    }
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const bool is_key = offset_of(i) < key_count_ - own_key;
      scores[i] =
          fmaf(scores[i], launch_.scale, is_key ? rows[half_of(i)][offset_of(i)].value() : 0);
    }
  }

  template <int kCount>
  __device__ __forceinline__ void hide_unseen(Lanes<float, kCount>& scores, int first_key) const {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int end = launch_.causal ? min(first_query_ + row_of(i) + 1, key_count_) : key_count_;
      if (offset_of(i) >= end - first_key - column_of(0)) scores[i] = -INFINITY;
    }
  }

  // Turns scores into exponentials, relative to the largest score so far.
  template <int kCount>
  __device__ __forceinline__ void weigh(Lanes<float, kCount>& scores) {
    const float to_bits = kLog2E * (launch_.bias.data != nullptr ? 1 : launch_.scale);
    Lanes<float, 2> top = largest_;
    Lanes<float, 2> decay;
#pragma unroll
    for (int i = 0; i < kCount; ++i) top[half_of(i)] = fmaxf(top[half_of(i)], scores[i]);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const float before = largest_[half];
      largest_[half] = over_lanes<4>(top[half], [](float a, float b) { return fmaxf(a, b); });
      // A row may be masked until a later key.
      top[half] = largest_[half] == -INFINITY ? 0 : largest_[half];
      decay[half] = power_of_two((before - top[half]) * to_bits);
      totals_[half] *= decay[half];
    }
    rescale(decay);
    // As one multiply-add, the largest of huge scores would leave a huge rounding error, not zero.
#pragma unroll
    for (int i = 0; i < kCount; ++i)
      totals_[half_of(i)] += scores[i] = power_of_two((scores[i] - top[half_of(i)]) * to_bits);
  }

  __device__ __forceinline__ void rescale(const Lanes<float, 2>& factors) {
#pragma unroll
    for (auto& sums : sums_) {
#pragma unroll
      for (int i = 0; i < Rows::kColumns / 2; ++i) sums[i] *= factors[half_of(i)];
    }
  }

  __device__ __forceinline__ void store() {
#pragma unroll
    for (float& total : totals_.lane) {
      total = over_lanes<4>(total, std::plus());
      total = total == 0 && launch_.zeroes_empty_rows ? 1 : reciprocal(total);
    }
    rescale(totals_);
    Rows& results = room_.queries;
    __syncthreads();
#pragma unroll
    for (int i = 0; i < kWidth / 2; i += 2)
      Pair::nearest(sums_[2 * i / Rows::kColumns], i % (Rows::kColumns / 2))
          .store(results.place_of(row_of(i), column_of(i)));
    publish_shared();
    __syncthreads();
    if (threadIdx.x != 0) return;
    for (int slice = 0; slice < Rows::kSlices; ++slice)
      store_box(results.slices[slice], problem_.output, slice * Rows::kColumns, first_query_, head_,
                sample_, trial_);
    await_stores<0>();
  }

  const Problem& problem_;
  const AttentionLaunch& launch_;
  Room<kWidth>& room_;
  int first_query_;
  int head_;
  int sample_;
  int trial_;
  int key_count_;  // that any of the block's queries sees
  Lanes<float, Rows::kColumns / 2> sums_[Rows::kSlices]{};
  Lanes<float, 2> largest_{{-INFINITY, -INFINITY}};
  Lanes<float, 2> totals_{};
};

template <Math kMath, int kWidth>
__global__ void __maxnreg__(kWidth == 32   ? 80
                            : kWidth == 64 ? 96
                                           : 160)
    attend_in_tiles(const __grid_constant__ Problem problem) {
  extern __shared__ __align__(1024) std::byte shared[];
  Queries<kMath, kWidth>(problem, *reinterpret_cast<Room<kWidth>*>(shared)).run();
}

template <Math kMath, int kWidth>
void start(const AttentionLaunch& launch, cudaStream_t stream) {
  const int heads = launch.heads.divisor();
  const auto map = [&](const StridedRows& rows, int positions, int head_count) {
    const auto axis = [&](int index, int64_t size, int box) {
      return MappedAxis{size, static_cast<uint64_t>(rows.strides[index]), box};
    };
    return map_boxes(plain_type(kMath), rows.data,
                     {{launch.width, 2, Tile<kWidth>::kColumns},
                      axis(0, positions, kRows),
                      axis(1, head_count, 1),
                      axis(2, launch.samples.divisor(), 1),
                      axis(3, launch.trials, 1)});
  };
  const Problem problem{map(launch.queries, launch.query_count, heads),
                        map(launch.keys, launch.key_count, heads / launch.sharing.divisor()),
                        map(launch.values, launch.key_count, heads / launch.sharing.divisor()),
                        map(launch.output, launch.query_count, heads),
                        launch,
                        Divider(ceil_div(launch.query_count, kRows))};
  const auto kernel = attend_in_tiles<kMath, kWidth>;
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Room<kWidth>));
  kernel<<<launch.trials * launch.samples.divisor() * heads * problem.tiles.divisor(), 128,
           sizeof(Room<kWidth>), stream>>>(problem);
}

template <Math kMath>
auto starter_for(int width) {
  return width <= 32   ? start<kMath, 32>
         : width <= 64 ? start<kMath, 64>
                       : start<kMath, AttentionLaunch::kWidest>;
}

}  // namespace

void attend(const AttentionLaunch& launch, cudaStream_t stream) {
  (launch.storage == Storage::kFp16 ? starter_for<Math::kFp16>(launch.width)
                                    : starter_for<Math::kBf16>(launch.width))(launch, stream);
}

}  // namespace jostle::cuda
