// A convolution as a product of [pixels, taps × inputs] and [outputs, taps × inputs]. No library
// does this for trials in lockstep, each with weights of its own, or for fp32 on the tensor cores.
//
// One warp feeds a ring of stages through the copy engine, and one or two warpgroups consume them.
// A tile's results leave through the same ring, in slabs of 128 bytes a row, so the residual is
// loaded ahead like any operand and the next tile's loads overlap this one's stores.
#include <algorithm>
#include <array>

#include "kernels/cuda/hopper/copy_engine.cuh"
#include "kernels/cuda/hopper/tensor_maps.h"

namespace jostle::cuda {

namespace {

struct Problem {
  CUtensorMap input;
  CUtensorMap weight;
  CUtensorMap residual;
  CUtensorMap output;
  Layer layer;
  bool pointwise;  // the input is the left matrix as it lies
  Divider tiles_across;
  Divider tiles_down;
  int tiles;
  int tiles_each;
};

template <Math kMathOf, int kGroupsOf, int kColumnsOf>
struct Shape {
  static constexpr Math kMath = kMathOf;
  static constexpr int kGroups = kGroupsOf;
  static constexpr int kColumns = kColumnsOf;
  static constexpr bool kSplits = kMath == Math::kSplit;
  using T = Stored<kMath>;

  static constexpr int kRows = 64 * kGroups;
  static constexpr int kThreads = 128 * kGroups + 32;
  static constexpr int kDepth = 128 / sizeof(T);  // channels in one stage, or in one slab
  static constexpr int kLeftBytes = kRows * 128;
  static constexpr int kStageBytes = kLeftBytes + kColumns * (kSplits ? 3 * 64 : 128);
  // Two blocks share a multiprocessor where registers allow, so that one computes while the other
  // stores.
  static constexpr int kBlocks = kSplits && kGroups == 2 ? 1 : 2;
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

__device__ uint32_t index_in(const Stacked& tensor, uint32_t trial) {
  return tensor.stride != 0 ? trial : 0;
}

template <class S>
__device__ void produce(const Problem& problem, Ring<S>& ring) {
  const Layer& layer = problem.layer;
  const Window& window = layer.window;
  const int lane = threadIdx.x % 32;
  Position<S> at;
  Lanes<Affine, S::kColumns / 32> affines{};
  TilePlace previous{.channel = -1};
  for_each_tile<S>(problem, [&](TilePlace tile) {
    const int line = tile.pixel / layer.size.width;
    const int x = tile.pixel % layer.size.width * window.stride.width - window.padding.width;
    const int y = line % layer.size.height * window.stride.height - window.padding.height;
    const int image = index_in(layer.input, tile.trial) * layer.samples + line / layer.size.height;
    const int weights = index_in(layer.weight, tile.trial) * (S::kSplits ? 3 : 1);
    for (int row = 0; row < window.size.height; ++row) {
      for (int column = 0; column < window.size.width; ++column) {
        for (int channel = 0; channel < layer.inputs; channel += S::kDepth, at.advance()) {
          ring.empty[at.stage].wait(at.parity ^ 1);
          if (lane == 0) {
            Barrier& full = ring.full[at.stage];
            std::byte* stage = ring.stages[at.stage];
            full.arrive_expecting(S::kStageBytes);
            if (problem.pointwise) {
              load_box(stage, problem.input, full, channel, tile.pixel,
                       index_in(layer.input, tile.trial));
            } else {
              load_windows(stage, problem.input, full, channel, x, y, image,
                           column * window.dilation.width, row * window.dilation.height);
            }
            load_box(stage + S::kLeftBytes, problem.weight, full, channel,
                     row * window.size.width + column, tile.channel, weights);
          }
          __syncwarp();
        }
      }
    }

    if (tile.trial != previous.trial || tile.channel != previous.channel) {
#pragma unroll
      for (int i = 0; i < S::kColumns / 32; ++i)
        affines[i] = affine_of<typename S::T>(layer, tile.trial, tile.channel + 32 * i + lane);
    }
    previous = tile;
#pragma unroll
    for (int first = 0; first < S::kColumns; first += S::kDepth) {
      if (tile.channel + first >= layer.outputs) break;
      ring.empty[at.stage].wait(at.parity ^ 1);
#pragma unroll
      for (int i = 0; i < S::kDepth; i += 32)
        ring.affines[at.stage][i + lane] = affines[(first + i) / 32];
      __syncwarp();
      if (lane == 0 && layer.residual.data != nullptr) {
        ring.full[at.stage].arrive_expecting(S::kLeftBytes);
        load_box(ring.stages[at.stage], problem.residual, ring.full[at.stage], tile.channel + first,
                 tile.pixel, index_in(layer.residual, tile.trial));
      } else if (lane == 0) {
        ring.full[at.stage].arrive();
      }
      at.advance();
    }
  });
}

// One thread of a warpgroup.
template <class S>
class Consumer {
 public:
  __device__ Consumer(const Problem& problem, Ring<S>& ring) : problem_(problem), ring_(ring) {}

  __device__ __forceinline__ void run() {
    const Layer& layer = problem_.layer;
    const int steps = layer.taps() * ((layer.inputs + S::kDepth - 1) / S::kDepth);
    for_each_tile<S>(problem_, [&](TilePlace tile) {
      if constexpr (S::kSplits) {
        finish(sum_in_pieces(steps), tile);
      } else {
        finish(sum(steps), tile);
      }
    });
  }

 private:
  using Sums = Lanes<float, S::kColumns / 2>;
  using Pair = Pack<typename S::T, 2>;

  __device__ void release(int stage) {
    if (threadIdx.x % 32 == 0) ring_.empty[stage].arrive();
  }

  // Pair number 2j + h of this thread in the stage's left matrix, numbered as sums are.
  __device__ __forceinline__ Pair& pair_at(int pair) {
    const int lane = threadIdx.x % 32;
    const int row = threadIdx.x / 32 * 16 + pair % 2 * 8 + lane / 4;
    const int byte = (pair / 2 * 4 + lane % 4) * sizeof(Pair);
    return *reinterpret_cast<Pair*>(ring_.stages[at_.stage] + row * 128 + (byte ^ lane / 4 * 16));
  }

  __device__ __forceinline__ Sums sum(int steps) {
    Sums sums{};
    int previous = 0;
    pin(sums);
    for (int step = 0; step < steps; ++step, at_.advance()) {
      const uint32_t stage = shared_address(ring_.stages[at_.stage]);
      const uint64_t left = swizzled_matrix(stage + threadIdx.x / 128 * 64 * 128, 128);
      const uint64_t right = swizzled_matrix(stage + S::kLeftBytes, 128);
      ring_.full[at_.stage].wait(at_.parity);
      begin_products();
#pragma unroll
      for (int k = 0; k < 4; ++k) multiply<S::kMath>(sums, left + 2 * k, right + 2 * k, true);
      end_products();
      await_products<1>();
      if (step > 0) release(previous);
      previous = at_.stage;
    }
    await_products<0>();
    pin(sums);
    release(previous);
    return sums;
  }

  // The tensor cores add by truncating, so each stage starts from zero and is added in fp32.
  __device__ __forceinline__ Sums sum_in_pieces(int steps) {
    Sums sums{};
    Sums part{};
    for (int step = 0; step < steps; ++step, at_.advance()) {
      const uint64_t right =
          swizzled_matrix(shared_address(ring_.stages[at_.stage]) + S::kLeftBytes, 64);
      ring_.full[at_.stage].wait(at_.parity);
      Lanes<uint32_t, 4> left[2][3];
#pragma unroll
      for (int pair = 0; pair < 8; ++pair) {
        const auto values = pair_at(pair).values();
        const auto pieces = split(values[0], values[1]);
#pragma unroll
        for (int piece = 0; piece < 3; ++piece) {
          left[pair / 4][piece][pair % 4] = pieces[piece];
          asm volatile("" : "+r"(left[pair / 4][piece][pair % 4])::"memory");
        }
      }
      pin(part);
      begin_products();
#pragma unroll
      for (int i = 0; i < 2 * kSplitProducts; ++i) {
        multiply(part, left[i % 2][left_piece(i / 2)],
                 right + right_piece(i / 2) * S::kColumns * 4 + i % 2 * 2, i > 0);
      }
      end_products();
      await_products<0>();
      pin(part);
      release(at_.stage);
#pragma unroll
      for (int i = 0; i < S::kColumns / 2; ++i) sums[i] += part[i];
    }
    return sums;
  }

  __device__ __forceinline__ void finish(const Sums& sums, TilePlace tile) {
    const Layer& layer = problem_.layer;
    const int warp = threadIdx.x / 32;
    const bool stores = threadIdx.x % 32 == 0;
    int previous = 0;
#pragma unroll
    for (int first = 0; first < S::kColumns; first += S::kDepth) {
      if (tile.channel + first >= layer.outputs) break;
      ring_.full[at_.stage].wait(at_.parity);
#pragma unroll
      for (int pair = 0; pair < S::kDepth / 4; pair += 4) {
        if (tile.channel + first + 4 * pair >= layer.outputs) break;
        Lanes<float, 8> values;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          values[i] = ring_.affines[at_.stage][4 * pair + i / 4 * 8 + threadIdx.x % 4 * 2 + i % 2](
              sums[first / 2 + 2 * pair + i]);
        }
        if (layer.residual.data != nullptr) {
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const auto residual = Pair(pair_at(pair + i)).values();
            values[2 * i] += residual[0];
            values[2 * i + 1] += residual[1];
          }
        }
        activate<typename S::T>(values, layer.activation);
#pragma unroll
        for (int i = 0; i < 4; ++i)
          pair_at(pair + i) = Pair::nearest({{values[2 * i], values[2 * i + 1]}});
      }
      publish_shared();
      __syncwarp();
      if (stores) {
        store_box(ring_.stages[at_.stage] + warp * 16 * 128, problem_.output, tile.channel + first,
                  tile.pixel + warp * 16, tile.trial);
        await_stores<1>();
      }
      if (first > 0) release(previous);
      previous = at_.stage;
      at_.advance();
    }
    if (stores) await_stores<0>();
    release(previous);
    __syncwarp();
  }

  const Problem& problem_;
  Ring<S>& ring_;
  Position<S> at_;
};

template <class S>
__global__ void __launch_bounds__(S::kThreads, S::kBlocks)
    convolve(const __grid_constant__ Problem problem) {
  extern __shared__ __align__(1024) std::byte shared[];
  Ring<S>& ring = *reinterpret_cast<Ring<S>*>(shared);
  if (threadIdx.x < S::kStages) {
    ring.full[threadIdx.x].init(1);
    ring.empty[threadIdx.x].init(4 * S::kGroups);
    publish_shared();
  }
  __syncthreads();
  // Through a shuffle, the compiler knows that whole warps take each branch.
  if (__shfl_sync(~0U, threadIdx.x / 128, 0) == S::kGroups) {
    produce(problem, ring);
  } else {
    Consumer<S>(problem, ring).run();
  }
}

int weight_count(const Layer& layer) { return layer.outputs * layer.taps() * layer.inputs; }
int weight_sets(const Layer& layer) { return layer.weight.stride != 0 ? layer.trials : 1; }

// Writes [trials, 3, weights] of bf16.
__global__ void split_weights(Stacked weight, uint32_t quads, uint2* pieces) {
  const uint32_t quad = blockIdx.x * blockDim.x + threadIdx.x;
  if (quad >= quads) return;
  const float4 values = weight.of<float4>(blockIdx.y)[quad];
  const auto first = split(values.x, values.y);
  const auto second = split(values.z, values.w);
#pragma unroll
  for (int piece = 0; piece < 3; ++piece)
    pieces[(blockIdx.y * 3 + piece) * size_t{quads} + quad] = {first[piece], second[piece]};
}

template <class S>
void launch(const Layer& layer, std::byte* workspace, cudaStream_t stream) {
  constexpr uint64_t kBytes = sizeof(typename S::T);
  constexpr auto kPlain =
      kBytes == 2 ? CU_TENSOR_MAP_DATA_TYPE_UINT16 : CU_TENSOR_MAP_DATA_TYPE_UINT32;
  // The copy engine rounds to TF32, where the tensor cores would truncate.
  constexpr auto kOperand = S::kMath == Math::kTf32 ? CU_TENSOR_MAP_DATA_TYPE_TFLOAT32 : kPlain;
  const auto map_pixels = [&](CUtensorMapDataType type, Stacked tensor, int channels,
                              int pixel_stride, int rows) {
    const uint64_t pixel = pixel_stride * kBytes;
    return map_boxes(type, tensor.data,
                     {{channels, kBytes, S::kDepth},
                      {layer.pixels(), pixel, rows},
                      {tensor.stride != 0 ? layer.trials : 1, pixel * layer.pixels(), 1}});
  };
  const auto map_weights = [&](CUtensorMapDataType type, const std::byte* data, uint64_t bytes,
                               MappedAxis sets) {
    return map_boxes(type, data,
                     {{layer.inputs, bytes, S::kDepth},
                      {layer.taps(), layer.inputs * bytes, 1},
                      {layer.outputs, layer.taps() * layer.inputs * bytes, S::kColumns},
                      sets});
  };

  Problem problem{.layer = layer};
  problem.pointwise = layer.taps() == 1 && layer.window.stride == Extent{1, 1} &&
                      layer.window.padding == Extent{0, 0};
  problem.input = problem.pointwise
                      ? map_pixels(kOperand, layer.input, layer.inputs, layer.inputs, S::kRows)
                      : map_windows(kOperand, layer, S::kRows);
  const uint64_t weights = weight_count(layer);
  if (S::kSplits) {
    split_weights<<<dim3((weights / 4 + 255) / 256, weight_sets(layer)), 256, 0, stream>>>(
        layer.weight, weights / 4, reinterpret_cast<uint2*>(workspace));
    problem.weight = map_weights(CU_TENSOR_MAP_DATA_TYPE_UINT16, workspace, 2,
                                 {3 * weight_sets(layer), 2 * weights, 3});
  } else {
    problem.weight =
        map_weights(kOperand, layer.weight.data, kBytes,
                    {weight_sets(layer), std::max(layer.weight.stride, weights * kBytes), 1});
  }
  if (layer.residual.data != nullptr)
    problem.residual = map_pixels(kPlain, layer.residual, layer.outputs, layer.outputs, S::kRows);
  problem.output =
      map_pixels(kPlain, {layer.output, /*stride=*/1}, layer.outputs, layer.pixel_stride, 16);

  problem.tiles_across = Divider((layer.outputs + S::kColumns - 1) / S::kColumns);
  problem.tiles_down = Divider((layer.pixels() + S::kRows - 1) / S::kRows);
  problem.tiles = problem.tiles_across.divisor() * problem.tiles_down.divisor() * layer.trials;
  // A block takes several tiles, to spread the cost of starting.
  constexpr int kAtOnce = 132 * S::kBlocks;
  constexpr int kMostTiles = 8;
  const int rounds = (problem.tiles - 1) / kAtOnce + 1;
  const dim3 grid(std::min(problem.tiles, kAtOnce), (rounds - 1) / kMostTiles + 1);
  problem.tiles_each = (rounds - 1) / grid.y + 1;
  cudaFuncSetAttribute(convolve<S>, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Ring<S>));
  convolve<S><<<grid, S::kThreads, sizeof(Ring<S>), stream>>>(problem);
}

template <Math kMath>
auto launcher_for(const Layer& layer) {
  const auto wastes = [](int size) { return size <= 64 || (size > 128 && size <= 192); };
  if (wastes(layer.pixels()))
    return wastes(layer.outputs) ? launch<Shape<kMath, 1, 64>> : launch<Shape<kMath, 1, 128>>;
  return wastes(layer.outputs) ? launch<Shape<kMath, 2, 64>> : launch<Shape<kMath, 2, 128>>;
}

}  // namespace

bool suits_implicit_gemm(const Layer& layer) {
  // The copy engine's limits.
  const auto in_range = [](int size, int stride, int padding, int dilation) {
    return stride <= 8 && padding <= 127 && (size - 1) * dilation <= 127;
  };
  const auto [size, stride, padding, dilation] = layer.window;
  const int vector = 16 / bytes_of(layer.storage);
  return !layer.pools && layer.inputs % (layer.splits() ? 8 : vector) == 0 &&
         layer.outputs % vector == 0 && layer.pixel_stride % vector == 0 &&
         in_range(size.height, stride.height, padding.height, dilation.height) &&
         in_range(size.width, stride.width, padding.width, dilation.width);
}

uint64_t implicit_gemm_workspace(const Layer& layer) {
  return layer.splits() ? uint64_t{6} * weight_count(layer) * weight_sets(layer) : 0;
}

void implicit_gemm(const Layer& layer, std::byte* workspace, cudaStream_t stream) {
  const std::array launchers{launcher_for<Math::kFp16>(layer), launcher_for<Math::kBf16>(layer),
                             launcher_for<Math::kTf32>(layer), launcher_for<Math::kSplit>(layer)};
  launchers[static_cast<size_t>(math_of(layer))](layer, workspace, stream);
}

}  // namespace jostle::cuda
