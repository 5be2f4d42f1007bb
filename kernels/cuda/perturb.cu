#include "kernels/cuda/kernels.h"
#include "kernels/perturb_lanes.h"

namespace jostle::cuda {
namespace {

constexpr int kThreads = 256;
using Layout = LaneLayout<kTileElements / kThreads, 4 * kThreads>;

// Every thread of the block must call this.
__device__ void record_changes(const PerturbContext& context, uint32_t changed) {
  __shared__ uint32_t by_warp[kThreads / 32];
  for (int distance = 16; distance > 0; distance /= 2) {
    changed += __shfl_down_sync(~0U, changed, distance);
  }
  if (threadIdx.x % 32 == 0) by_warp[threadIdx.x / 32] = changed;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int warp = 1; warp < kThreads / 32; ++warp) changed += by_warp[warp];
  if (changed != 0) atomicAdd(context.changed + context.cursor->row, changed);
}

template <class Only>
__global__ void __launch_bounds__(kThreads, 3)
    write_tiles(const __grid_constant__ PerturbContext context, const Tile* tiles) {
  const Tile tile = tiles[blockIdx.x];
  record_changes(context, write_lanes<Only>(context, tile, Layout{tile.first + 4 * threadIdx.x}));
}

__global__ void __launch_bounds__(kThreads)
    write_folds(const __grid_constant__ PerturbContext context, const Fold* folds) {
  const Fold& fold = folds[blockIdx.x];
  uint32_t changed = 0;
  for (uint32_t first = 4 * threadIdx.x; first < fold.channels; first += 4 * kThreads) {
    changed += fold_channels<AnyKind>(context, fold, first);
  }
  record_changes(context, changed);
}

__global__ void __launch_bounds__(kThreads)
    measure_tiles(const __grid_constant__ PerturbContext context, const Tile* tiles,
                  uint32_t perturbation) {
  const Tile tile = tiles[blockIdx.x];
  measure_lanes(context, tile, Layout{tile.first + 4 * threadIdx.x}, perturbation,
                [](uint32_t* peak, uint32_t bits) {
                  // Looking first spares nearly every atomic.
                  if (bits > __ldcg(peak)) atomicMax(peak, bits);
                });
}

template <class... Kinds>
auto tile_kernel(KindList<Kinds...> /*kinds*/, uint32_t kind) {
  const std::array kernels{write_tiles<Kinds>...};
  return kind == kMixedKinds ? write_tiles<AnyKind> : kernels[kind];
}

}  // namespace

void measure(const PerturbContext& context, Items<Tile> tiles, uint32_t perturbation,
             cudaStream_t stream) {
  if (tiles.count == 0) return;
  measure_tiles<<<tiles.count, kThreads, 0, stream>>>(context, tiles.first, perturbation);
}

void write_weights(const PerturbContext& context, Items<Fold> folds, Items<Tile> tiles,
                   uint32_t kind, cudaStream_t stream) {
  if (folds.count != 0) write_folds<<<folds.count, kThreads, 0, stream>>>(context, folds.first);
  if (tiles.count != 0) {
    tile_kernel(AllKinds{}, kind)<<<tiles.count, kThreads, 0, stream>>>(context, tiles.first);
  }
}

}  // namespace jostle::cuda
