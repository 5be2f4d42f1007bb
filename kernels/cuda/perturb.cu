#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <algorithm>
#include <array>

#include "kernels/cuda/kernels.h"
#include "kernels/survey_lanes.h"

namespace jostle::cuda {
namespace {

namespace groups = cooperative_groups;

constexpr int kThreads = 256;
using Layout = LaneLayout<kTileElements / kThreads, 4 * kThreads>;

// A block reads its tile once for this many trials, or looks at this many tiles for a fault.
constexpr uint32_t kSlots = 8;

// Counts of changes, so that each reaches global memory once for a whole block.
struct Counts {
  Lanes<uint32_t, kSlots> slots;

  __device__ void clear() {
    if (threadIdx.x < kSlots) slots[threadIdx.x] = 0;
    __syncthreads();
  }

  __device__ void add(uint32_t slot, uint32_t changed) {
    const auto warp = groups::tiled_partition<32>(groups::this_thread_block());
    changed = groups::reduce(warp, changed, groups::plus<uint32_t>());
    if (warp.thread_rank() == 0) atomicAdd(&slots[slot], changed);
  }
};

__device__ void record_changes(const Copy& copy, uint32_t changed) {
  if (changed != 0 && copy.changes() != nullptr) atomicAdd(copy.changes(), changed);
}

// On Hopper and later, tiles are drawn while the launch before is still working out the folds.
__device__ void await_folds() {
#if __CUDA_ARCH__ >= 900
  cudaGridDependencySynchronize();
#endif
}

template <class Only>
__global__ void __launch_bounds__(kThreads, 4)
    write_tiles(const __grid_constant__ PerturbContext context,
                const __grid_constant__ WriteLaunch launch, uint32_t copies_each) {
  __shared__ Counts counts;
  const Tile tile = launch.tiles.first[blockIdx.x % launch.tiles.count];
  const uint32_t first = blockIdx.x / launch.tiles.count * copies_each;
  const Layout layout{tile.first + 4 * threadIdx.x};
  const auto values =
      load_tile(context.source + first * context.copies.source_stride, tile, layout);
  counts.clear();
  const uint32_t copies = min(copies_each, context.copies.count - first);
  JOSTLE_KEEP_LOOP
  for (uint32_t slot = 0; slot < copies; ++slot) {
    counts.add(slot,
               write_lanes<Only>(values, Copy(context, first + slot), tile, layout, await_folds));
  }
  __syncthreads();
  if (threadIdx.x < copies)
    record_changes(Copy(context, first + threadIdx.x), counts.slots[threadIdx.x]);
}

template <class Only>
__global__ void __launch_bounds__(kThreads, 3)
    patch_tiles(const __grid_constant__ PerturbContext context,
                const __grid_constant__ WriteLaunch launch) {
  __shared__ Counts counts;
  __shared__ Lanes<bool, kSlots> needed;
  const Copy copy(context, blockIdx.y);
  // A block's tiles lie far apart, so that one tensor's are spread over many blocks.
  const auto tile_in = [](uint32_t slot) { return blockIdx.x + slot * gridDim.x; };
  const bool decides = threadIdx.x < kSlots && tile_in(threadIdx.x) < launch.tiles.count;
  const Patch patch = decides ? Patch(copy, launch, tile_in(threadIdx.x)) : Patch();
  if (threadIdx.x < kSlots) needed[threadIdx.x] = decides && patch.is_needed();
  counts.clear();
  await_folds();
  JOSTLE_KEEP_LOOP
  for (uint32_t slot = 0; slot < kSlots; ++slot) {
    if (!needed[slot]) continue;
    const Tile tile = launch.tiles.first[tile_in(slot)];
    const Layout layout{tile.first + 4 * threadIdx.x};
    counts.add(slot,
               write_lanes<Only>(load_tile(copy.source, tile, layout), copy, tile, layout, [] {}));
  }
  __syncthreads();
  if (decides) record_changes(copy, patch.finish(counts.slots[threadIdx.x]));
}

// Each warp draws one of the fold's inputs, so that none waits for another's loads.
__global__ void __launch_bounds__(32 * kFoldInputs)
    write_folds(const __grid_constant__ PerturbContext context, const Fold* folds) {
#if __CUDA_ARCH__ >= 900
  cudaTriggerProgrammaticLaunchCompletion();
#endif
  __shared__ Lanes<Lanes<Quartet, kFoldInputs>, 32> inputs;
  const Fold& fold = folds[blockIdx.x];
  const Copy copy(context, blockIdx.z);
  uint32_t changed = 0;
  for (uint32_t start = blockIdx.y * 128; start < fold.channels; start += gridDim.y * 128) {
    const uint32_t first = start + 4 * threadIdx.x;
    inputs[threadIdx.x][threadIdx.y] = fold_input(copy, fold, threadIdx.y, first, changed);
    __syncthreads();
    if (threadIdx.y == 0) write_fold(copy, fold, inputs[threadIdx.x], first);
    __syncthreads();
  }
  const auto warp = groups::tiled_partition<32>(groups::this_thread_block());
  changed = groups::reduce(warp, changed, groups::plus<uint32_t>());
  if (threadIdx.x == 0) record_changes(copy, changed);
}

struct Gather {
  // Looking first spares nearly every atomic.
  __device__ static void raise(uint32_t* peak, uint32_t bits) {
    if (bits > __ldcg(peak)) atomicMax(peak, bits);
  }

  __device__ static void add(unsigned long long* sum, uint32_t term) {
    const auto peers = groups::labeled_partition(groups::coalesced_threads(), sum);
    term = groups::reduce(peers, term, groups::plus<uint32_t>());
    if (peers.thread_rank() == 0) atomicAdd(sum, term);
  }
};

__global__ void __launch_bounds__(kThreads)
    survey_tiles(const __grid_constant__ PerturbContext context,
                 const __grid_constant__ SurveyLaunch launch) {
  const Tile tile = launch.tiles.first[blockIdx.x % launch.tiles.count];
  const uint32_t first = tile.first + 4 * (blockIdx.y * kThreads + threadIdx.x);
  if (first >= tile.size) return;
  survey_lanes(Copy(context, blockIdx.x / launch.tiles.count), launch, tile,
               LaneLayout<4, 4>{first}, Gather{});
}

template <class... Kinds>
auto write_kernel(KindList<Kinds...> /*kinds*/, uint32_t kind) {
  const std::array kernels{write_tiles<std::conditional_t<Kinds::kHeavy, AnyKind, Kinds>>...};
  return kind == kMixedKinds ? write_tiles<AnyKind> : kernels[kind];
}

template <class... Kinds>
auto patch_kernel(KindList<Kinds...> /*kinds*/, uint32_t kind) {
  const std::array kernels{patch_tiles<std::conditional_t<Kinds::kSparse, Kinds, AnyKind>>...};
  return kind == kMixedKinds ? patch_tiles<AnyKind> : kernels[kind];
}

}  // namespace

void survey(const PerturbContext& context, const SurveyLaunch& launch, cudaStream_t stream) {
  if (launch.tiles.count == 0) return;
  const dim3 grid(launch.tiles.count * context.copies.count, Layout::kQuads);
  survey_tiles<<<grid, kThreads, 0, stream>>>(context, launch);
}

void write(const PerturbContext& context, const WriteLaunch& launch, cudaStream_t stream) {
  const uint32_t copies = context.copies.count;
  if (launch.folds.count != 0) {
    write_folds<<<dim3(launch.folds.count, 4, copies), dim3(32, kFoldInputs), 0, stream>>>(
        context, launch.folds.first);
  }
  if (launch.tiles.count == 0) return;

  // A kernel can wait for the one before only if it was compiled for Hopper or later.
  cudaFuncAttributes compiled{};
  cudaFuncGetAttributes(&compiled, write_folds);
  cudaLaunchAttribute early{cudaLaunchAttributeProgrammaticStreamSerialization};
  early.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config{
      .blockDim = kThreads,
      .stream = stream,
      .attrs = &early,
      .numAttrs = launch.folds.count != 0 && compiled.ptxVersion >= 90 ? 1U : 0U};
  if (launch.patches) {
    config.gridDim = dim3((launch.tiles.count + kSlots - 1) / kSlots, copies);
    cudaLaunchKernelEx(&config, patch_kernel(AllKinds{}, launch.kind), context, launch);
  } else {
    const uint32_t each = context.copies.source_stride == 0 ? kSlots : 1;
    config.gridDim = launch.tiles.count * ((copies + each - 1) / each);
    cudaLaunchKernelEx(&config, write_kernel(AllKinds{}, launch.kind), context, launch, each);
  }
}

}  // namespace jostle::cuda
