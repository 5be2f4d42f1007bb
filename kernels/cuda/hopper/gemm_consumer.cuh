// The warpgroups that multiply what is in the implicit GEMM's ring, and store the results.
#pragma once

#include "kernels/cuda/hopper/gemm_tiles.cuh"
#include "kernels/cuda/hopper/prologue.cuh"

namespace jostle::cuda {

// One thread of a warpgroup.
template <class S>
class Consumer {
 public:
  __device__ Consumer(const Problem& problem, Ring<S>& ring) : problem_(problem), ring_(ring) {}

  __device__ __forceinline__ void run() {
    const Layer& layer = problem_.main.layer;
    const int steps = layer.taps() * ceil_div(layer.inputs, S::kDepth) +
                      ceil_div(problem_.shortcut.layer.inputs, S::kDepth);
    for_each_tile<S>(problem_, [&](TilePlace tile) {
      if constexpr (S::kSplits) {
        finish(problem_.main, sum_in_pieces(steps, tile), tile);
      } else if constexpr (!S::kFeeds) {
        finish(problem_.main, sum(steps, tile), tile);
      } else {
        Sums followers{};
        pin(followers);
        for (TilePlace part = tile; part.channel < layer.outputs; part.channel += S::kColumns)
          finish(problem_.main, sum(steps, part), part,
                 [&](const Slab& slab) { feed(followers, slab); });
        await_products<0>();
        pin(followers);
        finish(problem_.follower, followers, tile);
      }
    });
    await_stores<0>();
  }

 private:
  using Sums = Lanes<float, S::kColumns / 2>;
  using Slab = Lanes<float, S::kDepth / 2>;
  using Pair = Pack<typename S::T, 2>;

  // A stage is held until work on the next has begun, so that nothing waits for its products or its
  // store to end. kLater of this warp's stores have been started since.
  template <int kLater = 0>
  __device__ void release_held() {
    await_stores<kLater>();
    if (threadIdx.x % 32 == 0 && held_ >= 0) ring_.empty[held_].arrive();
    held_ = -1;
  }
  __device__ void hold_and_advance() {
    held_ = at_.stage;
    at_.advance();
  }

  // Pair number 2j + h of this thread in the stage's left matrix, numbered as sums are.
  __device__ __forceinline__ std::byte* pair_at(int pair) {
    const int lane = threadIdx.x % 32;
    const int row = threadIdx.x / 32 * 16 + pair % 2 * 8 + lane / 4;
    const int byte = (pair / 2 * 4 + lane % 4) * sizeof(Pair);
    return ring_.stages[at_.stage] + row * 128 + (byte ^ lane / 4 * 16);
  }

  // Until the stage has landed and, where the layer asks for it, each warp has prepared its rows.
  __device__ __forceinline__ void await_stage(int step, TilePlace tile) {
    using T = typename S::T;
    ring_.full[at_.stage].wait(at_.parity);
    if constexpr (S::kPrepares) {
      const int row = threadIdx.x / 32 * 16 + threadIdx.x % 16;
      const T* gates = gates_of<T>(problem_.main.layer, tile.trial, tile.pixel + row);
      if (const int ahead = (step + 1) * S::kDepth + threadIdx.x % 4 * S::kDepth / 4;
          problem_.main.layer.gate.data != nullptr && ahead < problem_.main.layer.inputs)
        asm volatile("prefetch.global.L1 [%0];" ::"l"(gates + ahead));
#pragma unroll 2
      for (int vector = threadIdx.x % 32 / 16; vector < 8; vector += 2) {
        std::byte* place = ring_.stages[at_.stage] + row * 128 + (vector ^ row % 8) * 16;
        const int first = vector * kVectorSize<T>;
        as_operand<S::kMath>(prepared(Vector<T>::at(place), problem_.main.layer,
                                      step * S::kDepth + first, ring_.affines[at_.stage] + first,
                                      gates))
            .store(place);
      }
      publish_shared();
      sync_warpgroup();
    }
  }

  // Starts the product of the stage's two matrices.
  __device__ __forceinline__ void multiply_stage(Sums& sums) {
    const uint32_t stage = shared_address(ring_.stages[at_.stage]);
    const uint64_t left = swizzled_matrix(stage + threadIdx.x / 128 * 64 * 128, 128);
    const uint64_t right = swizzled_matrix(stage + S::kLeftBytes, 128);
    begin_products();
#pragma unroll
    for (int k = 0; k < 4; ++k) multiply<S::kMath>(sums, left + 2 * k, right + 2 * k, true);
    end_products();
  }

  // A slab of results lies in its stage just as a left matrix does.
  __device__ __forceinline__ void feed(Sums& followers, const Slab& slab) {
    if constexpr (S::kMath == Math::kTf32) {
      await_stores<0>();
      __syncwarp();
#pragma unroll
      for (int pair = 0; pair < S::kDepth / 4; ++pair)
        as_operand<S::kMath>(Pair::nearest(slab, 2 * pair)).store(pair_at(pair));
      publish_shared();
    }
    sync_warpgroup();
    multiply_stage(followers);
  }

  __device__ __forceinline__ Sums sum(int steps, TilePlace tile) {
    Sums sums{};
    pin(sums);
    for (int step = 0; step < steps; ++step, hold_and_advance()) {
      await_stage(step, tile);
      multiply_stage(sums);
      await_products<1>();
      release_held();
    }
    await_products<0>();
    pin(sums);
    release_held();
    return sums;
  }

  // The tensor cores add by truncating, so each stage starts from zero and is added in fp32.
  __device__ __forceinline__ Sums sum_in_pieces(int steps, TilePlace tile) {
    Sums sums{};
    Sums part{};
    release_held();
    for (int step = 0; step < steps; ++step) {
      const uint64_t right =
          swizzled_matrix(shared_address(ring_.stages[at_.stage]) + S::kLeftBytes, 64);
      await_stage(step, tile);
      Lanes<uint32_t, 4> left[2][3];
#pragma unroll
      for (int pair = 0; pair < 8; ++pair) {
        const auto values = Pair::at(pair_at(pair));
        const auto pieces = split(values[0], values[1]);
#pragma unroll
        for (int piece = 0; piece < 3; ++piece) left[pair / 4][piece][pair % 4] = pieces[piece];
      }
#pragma unroll
      for (int i = 0; i < 6; ++i) pin(left[i / 3][i % 3]);
      pin(part);
      begin_products();
#pragma unroll
      for (int i = 0; i < 2 * kSplitProducts; ++i) {
        multiply<S::kMath>(part, left[i % 2][left_piece(i / 2)],
                           right + right_piece(i / 2) * S::kColumns * 4 + i % 2 * 2, i > 0);
      }
      end_products();
      await_products<0>();
      pin(part);
      hold_and_advance();
      release_held();
#pragma unroll
      for (int i = 0; i < S::kColumns / 2; ++i) sums[i] += part[i];
    }
    return sums;
  }

  struct Nothing {
    __device__ void operator()(const Slab& /*slab*/) const {}
  };

  // `after` is called with each slab, while that is in its stage.
  template <class After = Nothing>
  __device__ __forceinline__ void finish(const Product& product, const Sums& sums, TilePlace tile,
                                         After after = {}) {
    const Layer& layer = product.layer;
    const int warp = threadIdx.x / 32;
#pragma unroll
    for (int first = 0; first < S::kColumns; first += S::kDepth) {
      if (tile.channel + first >= layer.outputs) break;
      ring_.full[at_.stage].wait(at_.parity);
      Slab values;
#pragma unroll
      for (int i = 0; i < S::kDepth / 2; ++i)
        values[i] =
            ring_.affines[at_.stage][i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2](sums[first / 2 + i]);
      if (layer.residual.data != nullptr) {
#pragma unroll
        for (int i = 0; i < S::kDepth / 2; ++i) values[i] += Pair::at(pair_at(i / 2))[i % 2];
      }
      activate<typename S::T>(values, layer.activation);
#pragma unroll
      for (int pair = 0; pair < S::kDepth / 4; ++pair)
        Pair::nearest(values, 2 * pair).store(pair_at(pair));
      publish_shared();
      __syncwarp();
      if (threadIdx.x % 32 == 0) {
        store_box(ring_.stages[at_.stage] + warp * 16 * 128, product.output, tile.channel + first,
                  tile.pixel + warp * 16, tile.trial);
      }
      if constexpr (S::kFeeds) await_products<0>();
      release_held<1>();
      after(values);
      hold_and_advance();
    }
  }

  const Problem& problem_;
  Ring<S>& ring_;
  Position<S> at_;
  int held_ = -1;
};

}  // namespace jostle::cuda
