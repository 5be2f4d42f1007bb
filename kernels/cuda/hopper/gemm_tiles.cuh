// What the implicit GEMM's producer and consumers agree on: the problem, its tiles and the ring.
#pragma once

#include <algorithm>

#include "kernels/cuda/hopper/copy_engine.cuh"

namespace jostle::cuda {

struct Product {
  CUtensorMap input;
  CUtensorMap weight;
  CUtensorMap output;
  Layer layer;      // with no channels, if there is no such product
  bool in_windows;  // the copy engine gathers the left matrix
};

struct Problem {
  Product main;
  Product shortcut;
  Product follower;
  CUtensorMap residual;
  Divider tiles_across;
  Divider tiles_down;
  int tiles;
  int tiles_each;
};

// A block that feeds a follower makes whole rows, and multiplies each slab of them again.
enum class Extra : uint8_t { kNone, kPrepares, kFeeds };

template <Math kMathOf, int kGroupsOf, int kColumnsOf, Extra kExtra = Extra::kNone>
struct Shape {
  static constexpr Math kMath = kMathOf;
  static constexpr int kGroups = kGroupsOf;
  static constexpr int kColumns = kColumnsOf;
  static constexpr bool kPrepares = kExtra == Extra::kPrepares;
  static constexpr bool kFeeds = kExtra == Extra::kFeeds;
  static constexpr bool kSplits = kMath == Math::kSplit;
  using T = Stored<kMath>;

  static constexpr int kRows = 64 * kGroups;
  static constexpr int kThreads = 128 * kGroups + 32;
  static constexpr int kDepth = 128 / sizeof(T);  // channels in one stage, or in one slab
  static constexpr int kLeftBytes = kRows * 128;
  static constexpr int kStageBytes = kLeftBytes + kColumns * (kSplits ? 3 * 64 : 128);
  // Two blocks share a multiprocessor where registers allow, so that one computes while the other
  // stores.
  static constexpr int kBlocks = (kSplits && kGroups == 2) || (kFeeds && kColumns > 64) ? 1 : 2;
  static constexpr int kStages = std::min(6, (220 << 10) / kBlocks / kStageBytes);
};

template <class S>
struct Ring {
  alignas(1024) std::byte stages[S::kStages][S::kStageBytes];
  Affine affines[S::kStages][S::kDepth];
  Barrier full[S::kStages];
  Barrier empty[S::kStages];
};

template <class S>
struct Position {
  int stage = 0;
  uint32_t parity = 0;

  __device__ void advance() {
    if (++stage < S::kStages) return;
    stage = 0;
    parity ^= 1;
  }
};

struct TilePlace {
  uint32_t trial;
  int pixel;
  int channel;
};

// With a follower, each tile is a whole row of them.
template <class S, class Visit>
__device__ __forceinline__ void for_each_tile(const Problem& problem, Visit visit) {
  // Blocks that run together take neighbouring tiles, and so find each other's operands in L2.
  const int first = blockIdx.y * gridDim.x * problem.tiles_each;
  const int end = min(first + gridDim.x * problem.tiles_each, problem.tiles);
  for (int tile = first + blockIdx.x; tile < end; tile += gridDim.x) {
    const uint32_t row = problem.tiles_across.quotient(tile);
    visit(TilePlace{problem.tiles_down.quotient(row),
                    static_cast<int>(problem.tiles_down.remainder(row)) * S::kRows,
                    static_cast<int>(problem.tiles_across.remainder(tile)) * S::kColumns});
  }
}

}  // namespace jostle::cuda
