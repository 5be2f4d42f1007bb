// The warp that fills the implicit GEMM's ring.
#pragma once

#include "kernels/cuda/hopper/gemm_tiles.cuh"
#include "kernels/cuda/hopper/prologue.cuh"

namespace jostle::cuda {

template <class S>
class Producer {
 public:
  __device__ Producer(const Problem& problem, Ring<S>& ring) : problem_(problem), ring_(ring) {}

  __device__ __forceinline__ void run() {
    for_each_tile<S>(problem_, [&](TilePlace tile) {
      do {
        load_operands(problem_.main, tile);
        if (problem_.shortcut.layer.inputs != 0) load_operands(problem_.shortcut, tile);
        open_slabs<true>(tile);
        tile.channel += S::kColumns;
      } while (S::kFeeds && tile.channel < problem_.main.layer.outputs);
      tile.channel = 0;
      if constexpr (S::kFeeds) open_slabs<false>(tile);
    });
  }

 private:
  using T = typename S::T;

  __device__ static int lane() { return threadIdx.x % 32; }

  // Once the next stage is free, gives it affines from `first` on, and one lane calls `fill`.
  template <int kAffines, class Fill>
  __device__ __forceinline__ void fill_stage(const Affine* first, Fill fill) {
    ring_.empty[at_.stage].wait(at_.parity ^ 1);
#pragma unroll
    for (int i = 0; i < kAffines; ++i) ring_.affines[at_.stage][32 * i + lane()] = first[i];
    __syncwarp();
    if (lane() == 0) fill(ring_.stages[at_.stage], ring_.full[at_.stage]);
    __syncwarp();
    at_.advance();
  }

  __device__ __forceinline__ void load_operands(const Product& product, TilePlace tile) {
    constexpr int kAffines = S::kPrepares ? S::kDepth / 32 : 0;
    const Layer& layer = product.layer;
    const Window& window = layer.window;
    const Corner corner = layer.corner_of(tile.pixel);
    const int trial = layer.input.index_of(tile.trial);
    const int weights = layer.weight.index_of(tile.trial) * (S::kSplits ? 3 : 1);
    for (int row = 0; row < window.size.height; ++row) {
      for (int column = 0; column < window.size.width; ++column) {
        for (int channel = 0; channel < layer.inputs; channel += S::kDepth) {
          Affine before[kAffines + 1];
#pragma unroll
          for (int i = 0; i < kAffines; ++i)
            before[i] = input_affine_of<T>(layer, tile.trial, channel + 32 * i + lane());
          fill_stage<kAffines>(before, [&](std::byte* stage, Barrier& full) {
            full.arrive_expecting(S::kStageBytes);
            if (product.in_windows) {
              load_windows(stage, product.input, full, channel, corner.left, corner.top,
                           trial * layer.samples + corner.sample, column * window.dilation.width,
                           row * window.dilation.height);
            } else {
              load_box(stage, product.input, full, channel, tile.pixel, trial);
            }
            load_box(stage + S::kLeftBytes, product.weight, full, channel,
                     row * window.size.width + column, tile.channel, weights);
          });
        }
      }
    }
  }

  // For the results of the main product, or else of the follower.
  template <bool kMain>
  __device__ __forceinline__ void open_slabs(TilePlace tile) {
    const Layer& layer = (kMain ? problem_.main : problem_.follower).layer;
    if (S::kFeeds || tile.trial != previous_.trial || tile.channel != previous_.channel) {
#pragma unroll
      for (int i = 0; i < S::kColumns / 32; ++i) {
        const int channel = tile.channel + 32 * i + lane();
        affines_[i] = affine_of<T>(layer, tile.trial, channel);
        if (kMain)
          affines_[i].offset += affine_of<T>(problem_.shortcut.layer, tile.trial, channel).offset;
      }
    }
    previous_ = tile;
    const bool adds = layer.residual.data != nullptr;
    constexpr bool kFeeds = kMain && S::kFeeds;
#pragma unroll
    for (int first = 0; first < S::kColumns; first += S::kDepth) {
      const int channel = tile.channel + first;
      if (channel >= layer.outputs) break;
      fill_stage<S::kDepth / 32>(&affines_[first / 32], [&](std::byte* stage, Barrier& full) {
        full.arrive_expecting((adds ? S::kLeftBytes : 0) + (kFeeds ? S::kColumns * 128 : 0));
        if (adds)
          load_box(stage, problem_.residual, full, channel, tile.pixel,
                   layer.residual.index_of(tile.trial));
        if constexpr (kFeeds) {
          load_box(stage + S::kLeftBytes, problem_.follower.weight, full, channel, 0, 0,
                   problem_.follower.layer.weight.index_of(tile.trial));
        }
      });
    }
  }

  const Problem& problem_;
  Ring<S>& ring_;
  Position<S> at_;
  Lanes<Affine, S::kColumns / 32> affines_{};
  TilePlace previous_{.channel = -1};
};

}  // namespace jostle::cuda
