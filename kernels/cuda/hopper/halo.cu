// A 3×3 convolution with few output channels. As an implicit GEMM it would fetch each pixel nine
// times and the weights for every tile, and L2 could not keep up.
//
// Here the weights stay in shared memory. Places are numbered through the images as if each had one
// more row and one more column, of zeros, which pad both their neighbours. A tap's matrix is then
// one run of places at an offset. Each warpgroup has its buffers and works alone, so that some
// multiply while others load or store.
#include <algorithm>
#include <array>

#include "kernels/cuda/hopper/copy_engine.cuh"
#include "kernels/cuda/hopper/tensor_maps.h"

namespace jostle::cuda {

namespace {

constexpr int kPlaces = 128;  // in a tile
constexpr int kTaps = 9;
constexpr int kSliceBytes = 64;  // of a pixel, in one buffer
constexpr int kBuffers = 2;      // of each warpgroup
constexpr int kSharedBytes = 226 << 10;

// As many as have the registers for their sums and residuals.
constexpr int most_groups(uint32_t value_bytes, int columns) {
  return value_bytes * columns > 128 ? 2 : 3;
}

struct Problem {
  CUtensorMap input;
  Layer layer;
  Divider line;   // places in one
  Divider lines;  // in an image
  int tiles;      // of one trial
  int tiles_in_block;
};

// What the shared memory holds: the weights, and then each warpgroup's buffers.
struct Rooms {
  int columns;
  int slices;  // of the input's channels
  int buffer_rows;

  __host__ __device__ explicit Rooms(const Layer& layer)
      : columns(layer.outputs <= 32 ? 32 : 64),
        slices(ceil_div(layer.inputs * bytes_of(layer.storage), kSliceBytes)),
        buffer_rows(ceil_div(kPlaces + 2 * (layer.size.width + 2), 8) * 8) {}

  __host__ __device__ int bytes_before(int group) const {
    return slices * kTaps * columns * kSliceBytes + group * buffer_rows * kBuffers * kSliceBytes;
  }
  int groups() const {
    return (kSharedBytes - bytes_before(0)) / (buffer_rows * kBuffers * kSliceBytes);
  }
};

template <Math kMath, int kColumns>
__device__ void stage_weights(const Layer& layer, uint32_t trial, int slices, std::byte* shared) {
  using T = Stored<kMath>;
  constexpr int kVectors = kSliceBytes / 16;
  const T* weights = layer.weight.of<T>(trial);
  const auto read = [&](uint32_t i) {
    const uint32_t row = i / kVectors;
    const int channel = channel_of_column<T>(row % kColumns);
    const int first = (row / kColumns / kTaps * kVectors + i % kVectors) * kVectorSize<T>;
    const T* source =
        stepped(weights + first, channel * kTaps + row / kColumns % kTaps, layer.inputs);
    return channel < layer.outputs && first < layer.inputs ? Vector<T>::at(source) : Vector<T>{};
  };
  copy_in_block(slices * kTaps * kColumns * kVectors, read,
                [&](uint32_t i, const Vector<T>& vector) {
                  as_operand<kMath>(vector).store(shared + (i ^ i / 8 % kVectors) * 16);
                });
}

// The pixels of this thread's four rows of sums.
__device__ Lanes<int, 4> pixels_of(const Problem& problem, int tile) {
  const auto [height, width] = problem.layer.size;
  Lanes<int, 4> pixels;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint32_t place =
        tile * kPlaces + i / 2 * 64 + threadIdx.x / 32 % 4 * 16 + i % 2 * 8 + threadIdx.x % 32 / 4;
    const uint32_t line = problem.line.quotient(place);
    const int x = problem.line.remainder(place);
    const int y = problem.lines.remainder(line);
    const int sample = problem.lines.quotient(line);
    pixels[i] = x < width && y < height && sample < problem.layer.samples
                    ? (sample * height + y) * width + x
                    : -1;
  }
  return pixels;
}

template <Math kMath, int kColumns>
__global__ void __launch_bounds__(128 * most_groups(sizeof(Stored<kMath>), kColumns), 1)
    convolve_with_halo(const __grid_constant__ Problem problem) {
  using T = Stored<kMath>;

  extern __shared__ __align__(1024) std::byte shared[];
  const Layer& layer = problem.layer;
  const Rooms rooms(layer);
  const int groups = blockDim.x / 128;
  const int group = __shfl_sync(~0U, threadIdx.x / 128, 0);
  const uint32_t trial = blockIdx.y;
  const auto buffer_for = [&](uint32_t turn) {
    return shared + rooms.bytes_before(group) + turn % kBuffers * rooms.buffer_rows * kSliceBytes;
  };
  auto* affines = reinterpret_cast<Affine*>(shared + rooms.bytes_before(groups));
  Barrier* full = reinterpret_cast<Barrier*>(affines + kColumns) + group * kBuffers;
  const int first_tile = blockIdx.x * problem.tiles_in_block + group;
  const int end = min((blockIdx.x + 1) * problem.tiles_in_block, problem.tiles);

  // Each slice of each of the group's tiles has a turn.
  auto fetch_next = [&, tile = first_tile, slice = 0](uint32_t turn) mutable {
    if (threadIdx.x % 128 == 0 && tile < end) {
      const uint32_t line = problem.line.quotient(tile * kPlaces);
      full[turn % kBuffers].arrive_expecting(rooms.buffer_rows * kSliceBytes);
      load_windows(
          buffer_for(turn), problem.input, full[turn % kBuffers], slice * kSliceBytes / sizeof(T),
          problem.line.remainder(tile * kPlaces) - 1, problem.lines.remainder(line) - 1,
          layer.input.index_of(trial) * layer.samples + problem.lines.quotient(line), 0, 0);
    }
    if (++slice < rooms.slices) return;
    slice = 0;
    tile += groups;
  };
  for (int turn = 0; turn < kBuffers; ++turn) {
    if (threadIdx.x % 128 == 0) full[turn].init(1);
    publish_shared();
    fetch_next(turn);
  }
  stage_weights<kMath, kColumns>(layer, trial, rooms.slices, shared);
  if (threadIdx.x < kColumns) affines[threadIdx.x] = affine_of<T>(layer, trial, threadIdx.x);
  publish_shared();
  __syncthreads();

  uint32_t turn = 0;
  for (int tile = first_tile; tile < end; tile += groups) {
    const int channel = threadIdx.x % 4 * kVectorSize<T>;
    const Lanes<int, 4> pixels = pixels_of(problem, tile);
    const Outlet<T, kColumns / 4, 4> outlet(layer, trial, pixels, channel);
    Lanes<float, kColumns / 2> sums[2]{};
    for (int slice = 0; slice < rooms.slices; ++slice, ++turn) {
      const uint64_t places = swizzled_matrix(shared_address(buffer_for(turn)), kSliceBytes);
      const uint64_t weights = swizzled_matrix(
          shared_address(shared) + slice * kTaps * kColumns * kSliceBytes, kSliceBytes);
      full[turn % kBuffers].wait(turn / kBuffers % 2);
      pin(sums[0]);
      pin(sums[1]);
#pragma unroll 1
      for (int step = 0; step < kSliceBytes / 32; ++step) {
        begin_products();
#pragma unroll
        for (int i = 0; i < 2 * kTaps; ++i) {
          // The swizzle goes by address, so a matrix may begin at any row.
          const int tap = i / 2;
          const int row = i % 2 * 64 + tap / 3 * problem.line.divisor() + tap % 3;
          multiply<kMath>(sums[i % 2], places + (row * (kSliceBytes / 16) + 2 * step),
                          weights + (tap * kColumns * (kSliceBytes / 16) + 2 * step), true);
        }
        end_products();
      }
      await_products<0>();
      pin(sums[0]);
      pin(sums[1]);
      sync_warpgroup();
      fetch_next(turn);
    }

    Lanes<float, kColumns> by_pixel;
#pragma unroll
    for (int i = 0; i < kColumns; ++i) {
      const int row = i / (kColumns / 4);
      by_pixel[i] = sums[row / 2][i % (kColumns / 4) / 2 * 4 + row % 2 * 2 + i % 2];
    }
    outlet.store(by_pixel, affines + channel);
  }
}

template <Math kMath>
auto kernel_for(const Rooms& rooms) {
  return rooms.columns == 32 ? convolve_with_halo<kMath, 32> : convolve_with_halo<kMath, 64>;
}

}  // namespace

bool suits_halo(const Layer& layer) {
  constexpr Window kSameSize{{3, 3}, {1, 1}, {1, 1}, {1, 1}};
  // Smaller images are mostly padding, and in wider ones a tile is mostly halo.
  constexpr int kSmallest = 7;
  constexpr int kWidest = 56;
  const auto [height, width] = layer.size;
  return layer.window == kSameSize && !layer.splits() && !layer.pools && layer.has_outlet() &&
         layer.inputs % 8 == 0 && layer.outputs <= 64 && Rooms(layer).groups() >= 2 &&
         std::min(height, width) >= kSmallest && width <= kWidest;
}

void halo(const Layer& layer, cudaStream_t stream) {
  const Rooms rooms(layer);
  // These windows have their corners at just the places that are numbered.
  Layer padded = layer;
  padded.window.size = {2, 2};
  Problem problem{map_windows(operand_type(math_of(layer)), padded, rooms.buffer_rows, kSliceBytes),
                  layer, Divider(layer.size.width + 1), Divider(layer.size.height + 1)};
  const int groups = std::min(rooms.groups(), most_groups(bytes_of(layer.storage), rooms.columns));
  problem.tiles =
      ceil_div(layer.samples * problem.lines.divisor() * problem.line.divisor(), kPlaces);
  const int blocks = std::max(kMultiprocessors / layer.trials, 1);
  problem.tiles_in_block = std::max(ceil_div(problem.tiles, blocks), groups);
  const std::array kernels{kernel_for<Math::kFp16>(rooms), kernel_for<Math::kBf16>(rooms),
                           kernel_for<Math::kTf32>(rooms)};
  const auto kernel = kernels[static_cast<size_t>(math_of(layer))];
  const int bytes = rooms.bytes_before(groups) + rooms.columns * sizeof(Affine) +
                    kBuffers * groups * sizeof(Barrier);
  cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, kSharedBytes + 1024);
  kernel<<<dim3(ceil_div(problem.tiles, problem.tiles_in_block), layer.trials), 128 * groups, bytes,
           stream>>>(problem);
}

}  // namespace jostle::cuda
