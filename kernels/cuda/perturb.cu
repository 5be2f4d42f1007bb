#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>

#include <algorithm>
#include <array>

#include "kernels/cuda/kernels.h"
#include "kernels/survey_lanes.h"

namespace jostle::cuda {
namespace {

namespace groups = cooperative_groups;

constexpr int kThreads = 128;
constexpr int kQuadsEach = kTileElements / 4 / kThreads;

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

// Writes this thread's share of a tile for up to kSlots trials. Returns a byte of changes for each.
template <class Chain, int kQuads>
__device__ __forceinline__ uint64_t write_tile(const Copy& first, const Tile& tile,
                                               uint32_t copies) {
  using Layout = LaneLayout<4 * kQuads, kQuads == 1 ? 4 : 4 * kThreads>;
  const auto layout_of = [&](int quad) {
    return Layout{tile.first + 4 * (quad * kThreads + threadIdx.x)};
  };
  auto next = load_tile(first.source, tile, layout_of(0));
  const Segment& in_memory = first.context.segments[tile.segment];
  const Segment segment = in_memory;
  const Chain chain(first, in_memory);
  uint64_t changes = 0;
  JOSTLE_KEEP_LOOP
  for (int quad = 0; quad < kQuadsEach && tile.first + 4 * quad * kThreads < tile.size;
       quad += kQuads) {
    const auto values = next;
    if (quad + kQuads < kQuadsEach) next = load_tile(first.source, tile, layout_of(quad + kQuads));
    Copy copy = first;
    JOSTLE_KEEP_LOOP
    for (uint32_t slot = 0; slot < copies; ++slot, copy.move_to_next()) {
      changes += uint64_t{write_lanes(values, copy, segment, chain, layout_of(quad), await_folds)}
                 << 8 * slot;
    }
  }
  return changes;
}

template <class Chain, int kQuads>
__global__ void __launch_bounds__(kThreads, 4)
    write_tiles(const __grid_constant__ PerturbContext context,
                const __grid_constant__ WriteLaunch launch, Divider blocks_each,
                uint32_t copies_each) {
  __shared__ Counts counts;
  counts.clear();
  const uint32_t first = blocks_each.remainder(blockIdx.x) * copies_each;
  const uint32_t copies = min(copies_each, context.copies.count - first);
  const uint64_t changes = write_tile<Chain, kQuads>(
      Copy(context, first), Tile(launch.tiles.first[blocks_each.quotient(blockIdx.x)]), copies);
  for (uint32_t slot = 0; slot < copies; ++slot) counts.add(slot, changes >> 8 * slot & 0xff);
  __syncthreads();
  if (threadIdx.x < copies)
    record_changes(Copy(context, first + threadIdx.x), counts.slots[threadIdx.x]);
}

// The quads of a block's tiles that may hold a fault. Threads that struck them in passing would
// each hold up a whole warp, and the calls would push everyone's values out of registers.
template <class Kind>
class Suspects {
 public:
  using FaultFree = OneStepChain<Kind, false>;

  __device__ void clear() {
    if (threadIdx.x == 0) count_ = 0;
  }

  __device__ void find(const Copy& copy, const Tile& tile, uint32_t slot) {
    const LaneLayout<4 * kQuadsEach, 4 * kThreads> layout{tile.first + 4 * threadIdx.x};
    const OneStepChain<Kind> chain(copy, copy.context.segments[tile.segment]);
    for (uint32_t quads = chain.suspect_quads(copy, layout); quads != 0; quads &= quads - 1) {
      const uint32_t element = layout.element(4 * (__ffs(quads) - 1));
      if (element < tile.size)
        places_[atomicAdd(&count_, 1)] = slot * kTileElements + element - tile.first;
    }
  }

  // Writes them again, over their fault-free values.
  template <class TileIn>
  __device__ void strike(const Copy& copy, TileIn tile_in, Counts& counts) const {
    JOSTLE_KEEP_LOOP
    for (uint32_t i = threadIdx.x; i < count_; i += kThreads) {
      const uint32_t slot = places_[i] / kTileElements;
      const Tile tile = tile_in(slot);
      const Segment& segment = copy.context.segments[tile.segment];
      const LaneLayout<4, 4> layout{tile.first + places_[i] % kTileElements};
      auto values = load_tile(copy.source, tile, layout);
      const uint32_t changed =
          write_lanes(values, copy, segment, OneStepChain<Kind>(copy, segment), layout, [] {});
      const uint32_t counted = disturb(values, copy, segment, FaultFree(copy, segment), layout);
      atomicAdd(&counts.slots[slot], changed - counted);
    }
  }

 private:
  uint32_t count_;
  Lanes<uint16_t, kSlots * kTileElements / 4> places_;
};

// For chains other than one sparse step, which apply all their faults as they go.
struct NoSuspects {
  using FaultFree = AnyChain;

  __device__ void clear() {}
  __device__ void find(const Copy& /*copy*/, const Tile& /*tile*/, uint32_t /*slot*/) {}
  __device__ void strike(const Copy& /*copy*/, auto /*tile_in*/, Counts& /*counts*/) const {}
};

template <class Deferred, int kQuads>
__global__ void __launch_bounds__(kThreads, 4)
    patch_tiles(const __grid_constant__ PerturbContext context,
                const __grid_constant__ WriteLaunch launch, Divider blocks_each) {
  __shared__ Counts counts;
  __shared__ Lanes<bool, kSlots> needed;
  __shared__ Deferred suspects;
  const Copy copy(context, blocks_each.quotient(blockIdx.x));
  // A block's tiles lie far apart, so that one tensor's are spread over many blocks.
  const auto number_in = [&](uint32_t slot) {
    return blocks_each.remainder(blockIdx.x) + slot * blocks_each.divisor();
  };
  const auto tile_in = [&](uint32_t slot) { return launch.tiles.first[number_in(slot)]; };
  const bool decides = threadIdx.x < kSlots && number_in(threadIdx.x) < launch.tiles.count;
  const Patch patch = decides ? Patch(copy, launch, number_in(threadIdx.x)) : Patch();
  if (threadIdx.x < kSlots) needed[threadIdx.x] = decides && patch.is_needed();
  suspects.clear();
  counts.clear();
  await_folds();
  JOSTLE_KEEP_LOOP
  for (uint32_t slot = 0; slot < kSlots; ++slot) {
    if (!needed[slot]) continue;
    const Tile tile = tile_in(slot);
    counts.add(slot, write_tile<typename Deferred::FaultFree, kQuads>(copy, tile, 1));
    suspects.find(copy, tile, slot);
  }
  __syncthreads();
  suspects.strike(copy, tile_in, counts);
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

// One of the two is null.
struct WriteKernel {
  void (*dense)(PerturbContext, WriteLaunch, Divider, uint32_t);
  void (*sparse)(PerturbContext, WriteLaunch, Divider);
};

template <class Kind>
WriteKernel kernel_of() {
  // As many as fit in a thread's registers beside those that it has fetched ahead.
  constexpr int kQuads = Kind::kHeavy ? 1 : std::is_base_of_v<Conductances, Kind> ? 2 : 4;
  if constexpr (Kind::kSparse) {
    return {.sparse = patch_tiles<Suspects<Kind>, kQuads>};
  } else {
    return {.dense = write_tiles<OneStepChain<Kind>, kQuads>};
  }
}

template <class... Kinds>
WriteKernel kernel_for(const WriteLaunch& launch, KindList<Kinds...> /*kinds*/) {
  const WriteKernel kernel = launch.kind == kMixedKinds
                                 ? WriteKernel{.dense = write_tiles<AnyChain, 1>}
                                 : std::array{kernel_of<Kinds>()...}[launch.kind];
  return launch.patches && kernel.sparse == nullptr
             ? WriteKernel{.sparse = patch_tiles<NoSuspects, 1>}
             : kernel;
}

}  // namespace

void survey(const PerturbContext& context, const SurveyLaunch& launch, cudaStream_t stream) {
  if (launch.tiles.count == 0) return;
  const dim3 grid(launch.tiles.count * context.copies.count, kQuadsEach);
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
  const WriteKernel kernel = kernel_for(launch, AllKinds{});
  if (kernel.sparse != nullptr) {
    const Divider blocks_each(ceil_div(launch.tiles.count, kSlots));
    config.gridDim = copies * blocks_each.divisor();
    cudaLaunchKernelEx(&config, kernel.sparse, context, launch, blocks_each);
  } else {
    const uint32_t each = context.copies.source_stride == 0 ? kSlots : 1;
    const Divider blocks_each(ceil_div(copies, each));
    config.gridDim = launch.tiles.count * blocks_each.divisor();
    cudaLaunchKernelEx(&config, kernel.dense, context, launch, blocks_each, each);
  }
}

}  // namespace jostle::cuda
