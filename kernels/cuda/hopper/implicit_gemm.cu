// A convolution as a product of [pixels, taps × inputs] and [outputs, taps × inputs]. No library
// does this for trials in lockstep, each with weights of its own, or for fp32 on the tensor cores.
//
// One warp feeds a ring of stages through the copy engine, and one or two warpgroups consume them.
// A tile's results leave through the same ring, in slabs of 128 bytes a row, so the residual is
// loaded ahead like any operand and the next tile's loads overlap this one's stores.
#include <algorithm>
#include <array>

#include "kernels/cuda/hopper/gemm_consumer.cuh"
#include "kernels/cuda/hopper/gemm_producer.cuh"
#include "kernels/cuda/hopper/tensor_maps.h"

namespace jostle::cuda {

namespace {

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
    Producer<S>(problem, ring).run();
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

// As [trials, pixels, channels], of which one copy takes a slab's width of `rows` pixels.
template <class S>
CUtensorMap map_pixels(CUtensorMapDataType type, const Layer& layer, Stacked tensor, int channels,
                       int stride, int rows) {
  const uint64_t pixel = stride * sizeof(typename S::T);
  return map_boxes(type, tensor.data,
                   {{channels, sizeof(typename S::T), S::kDepth},
                    {layer.pixels(), pixel, rows},
                    {tensor.stride != 0 ? layer.trials : 1, pixel * layer.pixels(), 1}});
}

// `pieces` are the split weights, where there are any.
template <class S>
Product product_of(const Layer& layer, const std::byte* pieces = nullptr) {
  Product product{};
  product.layer = layer;
  product.in_windows = !layer.is_pointwise();
  const auto type = S::kPrepares ? plain_type(S::kMath) : operand_type(S::kMath);
  product.input = product.in_windows ? map_windows(type, layer, S::kRows)
                                     : map_pixels<S>(type, layer, layer.input, layer.inputs,
                                                     layer.input_stride, S::kRows);
  const uint64_t bytes = S::kSplits ? 2 : sizeof(typename S::T);
  const uint64_t dense = weight_count(layer) * bytes;
  MappedAxis sets{weight_sets(layer), std::max(layer.weight.stride, dense), 1};
  if (S::kSplits) sets = {3 * weight_sets(layer), dense, 3};
  product.weight = map_boxes(operand_type(S::kSplits ? Math::kBf16 : S::kMath),
                             S::kSplits ? pieces : layer.weight.data,
                             {{layer.inputs, bytes, S::kDepth},
                              {layer.taps(), layer.inputs * bytes, 1},
                              {layer.outputs, layer.taps() * layer.inputs * bytes, S::kColumns},
                              sets});
  product.output = map_pixels<S>(plain_type(S::kMath), layer, Stacked{layer.output, /*stride=*/1},
                                 layer.outputs, layer.output_stride, 16);
  return product;
}

template <class S>
void launch(const Layers& layers, std::byte* workspace, cudaStream_t stream) {
  const Layer& layer = layers.main;
  if (S::kSplits) {
    const int quads = weight_count(layer) / 4;
    split_weights<<<dim3(ceil_div(quads, 256), weight_sets(layer)), 256, 0, stream>>>(
        layer.weight, quads, reinterpret_cast<uint2*>(workspace));
  }
  Problem problem{};
  problem.main = product_of<S>(layer, workspace);
  if (layers.shortcut) problem.shortcut = product_of<S>(*layers.shortcut);
  if (layers.follower) problem.follower = product_of<S>(*layers.follower);
  if (layer.residual.data != nullptr)
    problem.residual = map_pixels<S>(plain_type(S::kMath), layer, layer.residual, layer.outputs,
                                     layer.outputs, S::kRows);

  problem.tiles_across = Divider(S::kFeeds ? 1 : ceil_div(layer.outputs, S::kColumns));
  problem.tiles_down = Divider(ceil_div(layer.pixels(), S::kRows));
  problem.tiles = problem.tiles_across.divisor() * problem.tiles_down.divisor() * layer.trials;
  // A block takes several tiles, to spread the cost of starting.
  constexpr int kAtOnce = kMultiprocessors * S::kBlocks;
  constexpr int kMostTiles = 8;
  const int rounds = ceil_div(problem.tiles, kAtOnce);
  const dim3 grid(std::min(problem.tiles, kAtOnce), ceil_div(rounds, kMostTiles));
  problem.tiles_each = ceil_div(rounds, grid.y);
  cudaFuncSetAttribute(convolve<S>, cudaFuncAttributeMaxDynamicSharedMemorySize, sizeof(Ring<S>));
  convolve<S><<<grid, S::kThreads, sizeof(Ring<S>), stream>>>(problem);
}

template <Math kMath>
auto launcher_for(const Layers& layers) {
  const Layer& layer = layers.main;
  const auto wastes = [](int size) { return size <= 64 || (size > 128 && size <= 192); };
  if constexpr (kMath != Math::kSplit) {
    if (layers.follower)
      return layers.follower->outputs <= 64 ? launch<Shape<kMath, 2, 64, Extra::kFeeds>>
                                            : launch<Shape<kMath, 2, 128, Extra::kFeeds>>;
  }
  if (layer.prepares())
    return wastes(layer.outputs) ? launch<Shape<kMath, 2, 64, Extra::kPrepares>>
                                 : launch<Shape<kMath, 2, 128, Extra::kPrepares>>;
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
  return !layer.pools && (!layer.prepares() || layer.is_pointwise()) &&
         layer.inputs % (layer.splits() ? 8 : vector) == 0 && layer.outputs % vector == 0 &&
         layer.output_stride % vector == 0 &&
         in_range(size.height, stride.height, padding.height, dilation.height) &&
         in_range(size.width, stride.width, padding.width, dilation.width);
}

uint64_t implicit_gemm_workspace(const Layer& layer) {
  return layer.splits() ? uint64_t{6} * weight_count(layer) * weight_sets(layer) : 0;
}

void implicit_gemm(const Layers& layers, std::byte* workspace, cudaStream_t stream) {
  const std::array launchers{launcher_for<Math::kFp16>(layers), launcher_for<Math::kBf16>(layers),
                             launcher_for<Math::kTf32>(layers), launcher_for<Math::kSplit>(layers)};
  launchers[static_cast<size_t>(math_of(layers.main))](layers, workspace, stream);
}

}  // namespace jostle::cuda
