// A 1×1 convolution of few channels, or a small first one. Memory bounds these, and the copy engine
// is slow on short rows and cannot read unaligned ones. So the weights stay in shared memory, and
// each warp takes 32 pixels from global memory straight to its registers and back.
//
// The order of a sum is free, so each lane's 16 bytes of a row serve as they come.
#include <algorithm>
#include <array>

#include "kernels/cuda/hopper/prologue.cuh"
#include "kernels/cuda/hopper/warp_products.cuh"

namespace jostle::cuda {

namespace {

constexpr int kWarps = 4;
constexpr int kTile = 32;  // pixels, and output channels
constexpr int kMostWeightBytes = 40 << 10;
constexpr int kMostGathered = 32;  // values in the window of a first convolution

// kPairs is for rows of an even length that are no whole number of vectors.
enum class Source : uint8_t { kPlain, kPrepared, kGathered, kPairs };

struct Tiling {
  Divider steps;  // of 64 bytes along a row
  int slabs;      // of kTile output channels
  int tiles_in_block;

  __host__ __device__ int vectors() const { return steps.divisor() * slabs * kTile * 4; }
};

__host__ __device__ int depth_of(const Layer& layer) { return layer.taps() * layer.inputs; }

Tiling tiling_of(const Layer& layer) {
  return {Divider(ceil_div(depth_of(layer) * bytes_of(layer.storage), 64)),
          ceil_div(layer.outputs, kTile)};
}

bool needs_pairs(const Layer& layer) {
  return (layer.inputs | layer.outputs) * bytes_of(layer.storage) % 16 != 0;
}

// The first `count` values from `first` on, and then zeros.
template <Source kSource, class T>
__device__ __forceinline__ Vector<T> vector_at(const T* first, int count) {
  Vector<T> vector{};
  if constexpr (kSource == Source::kPairs) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if (i * kVectorSize<T> / 4 < count)
        vector.words[i] = reinterpret_cast<const uint32_t*>(first)[i];
    }
  } else if (count > 0) {
    vector = Vector<T>::at(first);
  }
  return vector;
}

// Where one value of a window lies.
struct alignas(8) Tap {
  int offset;
  uint32_t needs;  // a bit for its row, and one from 16 on for its column
};

template <Math kMath, Source kSource>
__global__ void __launch_bounds__(32 * kWarps, kMath == Math::kTf32 ? 4 : 5)
    convolve_narrow(const __grid_constant__ Layer layer, const Tiling tiling) {
  using T = Stored<kMath>;
  constexpr int kSize = kVectorSize<T>;
  extern __shared__ __align__(16) std::byte shared[];
  auto* weights = reinterpret_cast<Vector<T>*>(shared);
  auto* affines = reinterpret_cast<Affine*>(weights + tiling.vectors());
  Affine* input_affines = affines + tiling.slabs * kTile;
  auto* taps = reinterpret_cast<Tap*>(input_affines);
  const uint32_t trial = blockIdx.y;
  const int lane = threadIdx.x % 32;
  const int depth = depth_of(layer);
  const int steps = tiling.steps.divisor();
  const auto [height, width] = layer.input_size;

  const auto read_weights = [&](uint32_t index) {
    const uint32_t part = index / (4 * kTile);
    const int channel =
        tiling.steps.quotient(part) * kTile + channel_of_column<T>(index / 4 % kTile);
    const int first = (tiling.steps.remainder(part) * 4 + index % 4) * kSize;
    const T* row = stepped(layer.weight.of<T>(trial) + first, channel, depth);
    const int count = channel < layer.outputs ? depth - first : 0;
    if constexpr (kSource == Source::kGathered) {
      return Gathered<T>([&](int i) { return i < count; }, [&](int i) { return row + i; }).packed();
    } else {
      return vector_at<kSource>(row, count);
    }
  };
  copy_in_block(tiling.vectors(), read_weights, [&](uint32_t index, const Vector<T>& vector) {
    as_operand<kMath>(vector).store(weights + index);
  });
  for (int i = threadIdx.x; i < tiling.slabs * kTile; i += blockDim.x)
    affines[i] = affine_of<T>(layer, trial, i);
  for (int i = threadIdx.x; i < steps * 4 * kSize; i += blockDim.x) {
    if constexpr (kSource == Source::kPrepared)
      input_affines[i] = input_affine_of<T>(layer, trial, i);
    if constexpr (kSource == Source::kGathered) {
      const int line = layer.window.size.width * layer.inputs;
      taps[i] = {i / line * width * layer.inputs + i % line,
                 i < depth ? 1U << i / line | 1U << (16 + i % line / layer.inputs) : ~0U};
    }
  }
  __syncthreads();

  const int end = min((blockIdx.x + 1) * tiling.tiles_in_block * kTile, layer.pixels());
  for (int tile = (blockIdx.x * tiling.tiles_in_block + threadIdx.x / 32) * kTile; tile < end;
       tile += kWarps * kTile) {
    Lanes<int, 4> pixels;
    Lanes<const T*, 4> rows;
    Lanes<uint32_t, 4> missing;  // the rows and columns of a window that are outside the image
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int wanted = tile + 8 * i + lane / 4;
      pixels[i] = wanted < end ? wanted : -1;
      int pixel = min(wanted, end - 1);
      if constexpr (kSource == Source::kGathered) {
        const auto [sample, top, left] = layer.corner_of(pixel);
        missing[i] = ~(bits_inside(top, height, 15) | bits_inside(left, width, 15) << 16);
        pixel = (sample * height + top) * width + left;
      }
      rows[i] = stepped(layer.input.of<T>(trial), pixel, layer.input_stride);
    }

    for (int slab = 0; slab < tiling.slabs; ++slab) {
      Lanes<float, 32> sums{};
      for (int step = 0; step < steps; ++step) {
        const int first = (4 * step + lane % 4) * kSize;
        Lanes<Vector<T>, 4> inputs{};
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if constexpr (kSource == Source::kGathered) {
            inputs[i] =
                Gathered<T>([&](int k) { return (taps[first + k].needs & missing[i]) == 0; },
                            [&](int k) { return stepped(rows[i], taps[first + k].offset, 1); })
                    .packed();
          } else {
            inputs[i] = vector_at<kSource>(rows[i] + first, depth - first);
          }
        }
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if constexpr (kSource == Source::kPrepared) {
            inputs[i] = prepared(inputs[i], layer, first, input_affines + first,
                                 gates_of<T>(layer, trial, tile + 8 * i + lane / 4));
          }
          inputs[i] = as_operand<kMath>(inputs[i]);
        }
#pragma unroll
        for (int column = 0; column < 4; ++column) {
          const auto weight =
              Vector<T>::at(weights + ((slab * steps + step) * 4 + column) * 32 + lane);
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const int row = i % 2 * 2;
            const int word = i / 2 * 2;
            multiply_in_warp<kMath>(&sums[8 * row + 2 * column], &sums[8 * (row + 1) + 2 * column],
                                    &inputs[row].words[word], &inputs[row + 1].words[word],
                                    &weight.words[word]);
          }
        }
      }
      const int channel = slab * kTile + lane % 4 * kSize;
      Outlet<T, 8, 4, kSource == Source::kPairs ? 2 : kSize>(layer, trial, pixels, channel)
          .store(sums, affines + channel);
    }
  }
}

template <Math kMath>
auto kernel_for(const Layer& layer) {
  return layer.inputs <= 4    ? convolve_narrow<kMath, Source::kGathered>
         : layer.prepares()   ? convolve_narrow<kMath, Source::kPrepared>
         : needs_pairs(layer) ? convolve_narrow<kMath, Source::kPairs>
                              : convolve_narrow<kMath, Source::kPlain>;
}

}  // namespace

bool suits_narrow_gemm(const Layer& layer) {
  if (layer.splits() || layer.pools || tiling_of(layer).vectors() * 16 > kMostWeightBytes)
    return false;
  if (layer.inputs <= 4) {
    return layer.has_outlet() && depth_of(layer) <= kMostGathered && layer.outputs <= 2 * kTile &&
           !layer.prepares() && layer.window.dilation == Extent{1, 1} &&
           std::max(layer.window.size.height, layer.window.size.width) < 15;
  }
  if (!layer.is_pointwise()) return false;
  if (needs_pairs(layer)) {
    return !layer.prepares() && layer.area.divisor() > 1 &&
           (layer.inputs | layer.input_stride | layer.outputs | layer.output_stride) % 2 == 0;
  }
  return layer.has_outlet() && std::min(layer.inputs, layer.outputs) * bytes_of(layer.storage) < 64;
}

void narrow_gemm(const Layer& layer, cudaStream_t stream) {
  // Each block first fetches the weights, so there are no more than it takes to fill the GPU.
  constexpr int kEnoughBlocks = 1300;
  Tiling tiling = tiling_of(layer);

  const int rounds = ceil_div(layer.pixels(), kWarps * kTile);
  const int rounds_each = ceil_div(rounds, kEnoughBlocks / layer.trials + 1);
  tiling.tiles_in_block = rounds_each * kWarps;
  const size_t bytes =
      tiling.vectors() * 16 + (tiling.slabs + tiling.steps.divisor()) * kTile * sizeof(Affine);
  const std::array kernels{kernel_for<Math::kFp16>(layer), kernel_for<Math::kBf16>(layer),
                           kernel_for<Math::kTf32>(layer)};
  const dim3 grid(ceil_div(rounds, rounds_each), layer.trials);
  kernels[static_cast<size_t>(math_of(layer))]<<<grid, 32 * kWarps, bytes, stream>>>(layer, tiling);
}

}  // namespace jostle::cuda
