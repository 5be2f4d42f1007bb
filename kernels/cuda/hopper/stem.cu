// A network's first convolution, on up to four channels, with the max pooling that follows it. The
// largest activation of the network then never reaches memory.
//
// A block walks down a strip of an image and multiplies [64 channels, taps] by [128 pixels, taps]
// for each row. Input rows lie in shared memory as one 16-byte unit for each output pixel, so every
// tap's matrix is the same row at another offset, and nothing is copied once per tap.
#include <algorithm>
#include <array>

#include "kernels/cuda/hopper/tensor_cores.cuh"

namespace jostle::cuda {

namespace {

constexpr int kThreads = 128;
constexpr int kColumns = 128;
constexpr int kWidestWindow = 8;
constexpr int kUnits = kColumns + kWidestWindow;
constexpr int kStepBytes = 64 * 32;  // of the weights for one product

template <Math kMath>
constexpr int kPixelsInUnit = kMath == Math::kTf32 ? 1 : 2;

// Where things lie in shared memory. An input row has a plane of units for each phase of the
// stride.
template <Math kMath, int kSide>
struct Arrangement {
  static constexpr int kPieces = kMath == Math::kSplit ? 3 : 1;
  static constexpr int kPlanes = kMath == Math::kTf32 ? 2 : 1;  // at most
  static constexpr int kStepsInRow = ceil_div(kSide, 2 * kPixelsInUnit<kMath>);
  static constexpr int kRows = kSide + 2;  // in the ring
  static constexpr int kWeightBytes = kSide * kStepsInRow * kStepBytes;
  static constexpr int kPieceBytes = kWeightBytes + kRows * kPlanes * kUnits * 16;
};

// Keeps what is computed from the value inside the loop, rather than in dozens of registers.
__device__ __forceinline__ int unhoisted(int value) {
  asm volatile("" : "+r"(value));
  return value;
}

template <Math kMath>
using Unit = Gathered<Stored<kMath>, 4 * kPixelsInUnit<kMath>>;

// Pixels from `first` on in a row of `width`, with zeros outside it and for the channels it lacks.
template <Math kMath>
__device__ __forceinline__ Unit<kMath> read_unit(const Stored<kMath>* row, int first, int width,
                                                 int channels) {
  const Stored<kMath>* pixels[2]{stepped(row, first, channels), stepped(row, first + 1, channels)};
  return {[&](int i) { return i % 4 < channels && static_cast<uint32_t>(first + i / 4) < width; },
          [&](int i) { return pixels[i / 4] + i % 4; }};
}

template <Math kMath>
__device__ __forceinline__ void write_unit(const Unit<kMath>& unit, std::byte* to,
                                           int piece_bytes) {
  const auto values = unit.packed();
  if constexpr (kMath == Math::kSplit) {
    Lanes<uint32_t, 3> pairs[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) pairs[i] = split(values[2 * i], values[2 * i + 1]);
#pragma unroll
    for (int piece = 0; piece < 3; ++piece) {
      *reinterpret_cast<uint4*>(to + piece * piece_bytes) = {pairs[0][piece], pairs[1][piece],
                                                             pairs[2][piece], pairs[3][piece]};
    }
  } else {
    as_operand<kMath>(values).store(to);
  }
}

// Results of one row that a block makes. Pooling windows of three overlap by one column.
__host__ __device__ int results_across(const Layer& layer) {
  return layer.pools ? kColumns / 2 - (layer.pooling.size.width - 2) : kColumns;
}

template <Math kMath, int kSide, bool kPools>
class Strip {
 public:
  __device__ Strip(const Layer& layer, std::byte* shared)
      : layer_(layer), shared_(shared), trial_(blockIdx.x / layer.samples) {
    const int blocks_across = ceil_div(layer.output_size.width, results_across(layer));
    first_channel_ = blockIdx.z / blocks_across * 64;
    first_result_ = blockIdx.z % blocks_across * results_across(layer);
    first_column_ = layer.pools ? 2 * first_result_ - layer.pooling.padding.width : first_result_;
    image_ = layer.input.of<T>(trial_) + size_t{blockIdx.x % layer.samples} *
                                             layer.input_size.height * layer.input_size.width *
                                             layer.inputs;
  }

  // Makes these rows of the output.
  __device__ __forceinline__ void run(int begin, int end) {
    const int pool_size = layer_.pooling.size.height;
    const int pool_top = layer_.pooling.padding.height;
    const int first = kPools ? max(2 * begin - pool_top, 0) : begin;
    const int last =
        kPools ? min(2 * (end - 1) - pool_top + pool_size, layer_.size.height) - 1 : end - 1;
    const int stride = layer_.window.stride.height;

    stage_weights();
#pragma unroll 1
    for (int row = 0; row < kSide; row += 2) {
      const int count = min(2, kSide - row);
      write_rows(read_rows(first * stride + row, count), first * stride + row, count);
    }
    Rows coming = read_rows(first * stride + kSide, stride);
    const int channel = first_channel_ + threadIdx.x / 4 * 2;
    const Affine affines[2]{affine_of<T>(layer_, trial_, channel),
                            affine_of<T>(layer_, trial_, channel + 1)};

    // Rounding keeps the order of values, so they are pooled as they would be stored.
    Lanes<Pair, 32> tallest;
#pragma unroll
    for (Pair& pair : tallest.lane) pair = both(-INFINITY);
    Lanes<float, 64> sums{};
    for (int y = first, next = begin; y <= last; ++y) {
      publish_shared();
      __syncthreads();
      start_products(sums, y);
      write_rows(coming, y * stride + kSide, stride);
      coming = read_rows((y + 1) * stride + kSide, stride);
      await_products<0>();
      pin(sums);
#pragma unroll
      for (int i = 0; i < 64; ++i) sums[i] = affines[i / 2 % 2](sums[i]);
      if constexpr (!kPools) activate<T, Activation::kHardswish>(sums, layer_.activation);
      // Item 2j + c is column 8j + 2(lane % 4) + c.
      Lanes<Pair, 32> row;
#pragma unroll
      for (int i = 0; i < 32; ++i)
        row[i] =
            Pair::nearest(Lanes<float, 2>{{sums[i / 2 * 4 + i % 2], sums[i / 2 * 4 + i % 2 + 2]}});
      if constexpr (kPools) {
#pragma unroll
        for (int i = 0; i < 32; ++i) tallest[i] = larger(tallest[i], row[i]);
        for (; next < end && (y == last || y == 2 * next - pool_top + pool_size - 1); ++next) {
          store(pool_columns(tallest), next, channel);
#pragma unroll
          for (int i = 0; i < 32; ++i) tallest[i] = pool_size == 3 ? row[i] : both(-INFINITY);
        }
      } else {
        store(row, y, channel);
      }
    }
  }

 private:
  using T = Stored<kMath>;
  using Plan = Arrangement<kMath, kSide>;
  using Pair = Pack<T, 2>;  // of channels
  static constexpr int kLines = 2 * Plan::kPlanes;
  using Rows = Lanes<Unit<kMath>, kLines + 1>;

  __device__ static Pair both(float value) {
    return Pair::nearest(Lanes<float, 2>{{value, value}});
  }

  __device__ int planes() const { return Plan::kPlanes == 2 ? layer_.window.stride.width : 1; }

  // Rows h and h + 8 of each sixteen take neighbouring channels, which one thread then holds.
  __device__ void stage_weights() {
    const int row = threadIdx.x % 64;
    const int channel = first_channel_ + row / 16 * 16 + row % 8 * 2 + row / 8 % 2;
    const T* weights = layer_.weight.of<T>(trial_) + channel * layer_.taps() * layer_.inputs;
#pragma unroll 4
    for (int step = 0; step < kSide * Plan::kStepsInRow; ++step) {
      const int tap = (step % Plan::kStepsInRow * 2 + threadIdx.x / 64) * kPixelsInUnit<kMath>;
      write_unit<kMath>(read_unit<kMath>(weights + step / Plan::kStepsInRow * kSide * layer_.inputs,
                                         tap, channel < layer_.outputs ? kSide : 0, layer_.inputs),
                        shared_ + step * kStepBytes + threadIdx.x * 16, Plan::kPieceBytes);
    }
  }

  // This thread's units of one or two rows. The last is one of those past kColumns.
  template <class Visit>
  __device__ __forceinline__ void for_each_unit(int rows, Visit visit) const {
#pragma unroll
    for (int round = 0; round <= kLines; ++round) {
      const int line = round < kLines ? round : threadIdx.x / kWidestWindow;
      const int unit = round < kLines ? threadIdx.x : kColumns + threadIdx.x % kWidestWindow;
      if (line < rows * planes()) visit(round, line >> (planes() - 1), line & (planes() - 1), unit);
    }
  }

  // Rows are numbered from the top of the padding.
  __device__ __forceinline__ Rows read_rows(int first, int count) const {
    const auto [height, width] = layer_.input_size;
    Rows rows{};
    for_each_unit(count, [&](int round, int row, int plane, int unit) {
      const int y = first + row - layer_.window.padding.height;
      const int x =
          (first_column_ + unit) * layer_.window.stride.width + plane - layer_.window.padding.width;
      if (round < kLines || x < width)
        rows[round] = read_unit<kMath>(image_ + y * width * layer_.inputs, x,
                                       y >= 0 && y < height ? width : 0, layer_.inputs);
    });
    return rows;
  }

  __device__ __forceinline__ void write_rows(const Rows& rows, int first, int count) {
    const int slot = first % Plan::kRows;
    for_each_unit(count, [&](int round, int row, int plane, int unit) {
      const int place = (slot + row == Plan::kRows ? 0 : slot + row) * planes() + plane;
      write_unit<kMath>(rows[round], shared_ + Plan::kWeightBytes + (place * kUnits + unit) * 16,
                        Plan::kPieceBytes);
    });
  }

  __device__ __forceinline__ void start_products(Lanes<float, 64>& sums, int y) {
    const uint32_t base = unhoisted(shared_address(shared_));
    // A product takes two units of each pixel's window.
    const int step_bytes = 32 * kPixelsInUnit<kMath> >> (layer_.window.stride.width - 1);
    const int unit_gap = planes() == 2 ? kUnits * 16 : step_bytes / 2;
    const int first_slot = y * layer_.window.stride.height % Plan::kRows;
    bool adds = false;
    pin(sums);
    begin_products();
#pragma unroll
    for (int product = Plan::kPieces == 1 ? kSplitProducts - 1 : 0; product < kSplitProducts;
         ++product) {
      uint64_t left = blocked_matrix(base + left_piece(product) * Plan::kPieceBytes, 64 * 16, 128);
      const uint64_t ring = blocked_matrix(
          base + right_piece(product) * Plan::kPieceBytes + Plan::kWeightBytes, unit_gap, 128);
#pragma unroll
      for (int row = 0, slot = first_slot; row < kSide; ++row) {
#pragma unroll
        for (int step = 0; step < Plan::kStepsInRow; ++step, left += kStepBytes / 16) {
          multiply<kMath>(sums, left, ring + slot * planes() * kUnits + step * step_bytes / 16,
                          adds);
          adds = true;
        }
        slot = slot + 1 == Plan::kRows ? 0 : slot + 1;
      }
    }
    end_products();
  }

  // Item j is the largest in the window that begins at column 8j + 2(lane % 4), activated.
  __device__ __forceinline__ Lanes<Pair, 16> pool_columns(Lanes<Pair, 32> columns) const {
    const int lane = threadIdx.x % 32;
    const int first = unhoisted(first_column_ + lane % 4 * 2);
    if (first < 0) columns[0] = both(-INFINITY);
#pragma unroll
    for (int i = 0; i < 32; ++i) {
      if (i / 2 * 8 + i % 2 >= layer_.size.width - first) columns[i] = both(-INFINITY);
    }
    const Pair floor = both(layer_.activation == Activation::kRelu ? 0 : -INFINITY);
    Lanes<Pair, 16> pooled;
#pragma unroll
    for (int i = 0; i < 16; ++i)
      pooled[i] = larger(larger(columns[2 * i], columns[2 * i + 1]), floor);
    if (layer_.pooling.size.width == 2) return pooled;
#pragma unroll
    for (int i = 0; i < 16; ++i) {
      Pair third = lane % 4 == 0 && i < 15 ? columns[(2 * i + 2) % 32] : columns[2 * i];
#pragma unroll
      for (uint32_t& word : third.words.lane) word = __shfl_sync(~0U, word, lane + 1, 4);
      pooled[i] = larger(pooled[i], third);
    }
    return pooled;
  }

  // `pairs` holds a run of neighbouring pixels in each of 16 groups of columns.
  template <int kCount>
  __device__ __forceinline__ void store(const Lanes<Pair, kCount>& pairs, int y,
                                        int channel) const {
    constexpr int kRun = kCount / 16;
    const auto [height, width] = layer_.output_size;
    const int first = unhoisted(threadIdx.x % 4 * kRun);
    const int count =
        channel < layer_.outputs ? min(results_across(layer_), width - first_result_) - first : 0;
    const int stride = unhoisted(layer_.output_stride);
    T* row = reinterpret_cast<T*>(layer_.output) +
             ((size_t{blockIdx.x} * height + y) * width + first_result_ + first) * stride + channel;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int x = i / kRun * 4 * kRun + i % kRun;
      pairs[i].store_if(x < count, stepped(row, x, stride));
    }
  }

  const Layer& layer_;
  std::byte* shared_;
  uint32_t trial_;
  int first_channel_;
  int first_result_;
  int first_column_;
  const T* image_;
};

template <Math kMath, int kSide, bool kPools>
__global__ void __launch_bounds__(kThreads, sizeof(Stored<kMath>) == 2 ? 3 : 2)
    convolve_stem(const __grid_constant__ Layer layer, int rows_each) {
  extern __shared__ __align__(128) std::byte shared[];
  Strip<kMath, kSide, kPools>(layer, shared)
      .run(blockIdx.y * rows_each, min((blockIdx.y + 1) * rows_each, layer.output_size.height));
}

template <Math kMath, int kSide, bool kPools>
void launch(const Layer& layer, cudaStream_t stream) {
  // Each block first fetches the weights, so strips are as long as filling the GPU allows.
  constexpr int kEnoughBlocks = kMultiprocessors * (sizeof(Stored<kMath>) == 2 ? 6 : 2);
  const auto [height, width] = layer.output_size;
  const int images = layer.trials * layer.samples;
  const int across = ceil_div(width, results_across(layer)) * ceil_div(layer.outputs, 64);
  const int rows_each = std::max(ceil_div(height, std::max(kEnoughBlocks / across / images, 1)), 7);
  // compute-sanitizer takes the last matrix to be dense, though its rows overlap.
  constexpr int kBytes =
      Arrangement<kMath, kSide>::kPieces * Arrangement<kMath, kSide>::kPieceBytes + kColumns * 32;
  cudaFuncSetAttribute(convolve_stem<kMath, kSide, kPools>,
                       cudaFuncAttributeMaxDynamicSharedMemorySize, kBytes);
  convolve_stem<kMath, kSide, kPools>
      <<<dim3(images, ceil_div(height, rows_each), across), kThreads, kBytes, stream>>>(layer,
                                                                                        rows_each);
}

template <Math kMath>
auto launcher_for(const Layer& layer) {
  const std::array plain{launch<kMath, 3, false>, launch<kMath, 5, false>, launch<kMath, 7, false>};
  const std::array pooled{launch<kMath, 3, true>, launch<kMath, 5, true>, launch<kMath, 7, true>};

  return (layer.pools ? pooled : plain)[layer.window.size.width / 2 - 1];
}

}  // namespace

bool suits_stem(const Layer& layer) {
  const auto [size, stride, padding, dilation] = layer.window;
  const Window& pool = layer.pooling;
  const auto is_small = [](int side) { return side == 2 || side == 3; };
  // Pooling comes before the activation here, which must therefore keep the order of values.
  const bool suits_pooling = is_small(pool.size.height) && is_small(pool.size.width) &&
                             pool.stride == Extent{2, 2} && pool.dilation == Extent{1, 1} &&
                             layer.activation <= Activation::kRelu;
  return layer.inputs <= 4 && layer.outputs % 2 == 0 && layer.output_stride % 2 == 0 &&
         layer.residual.data == nullptr && size.height == size.width &&
         (size.width == 3 || size.width == 5 || size.width == 7) &&
         layer.activation <= Activation::kHardswish && std::max(stride.height, stride.width) <= 2 &&
         dilation == Extent{1, 1} && layer.output_size.height <= UINT16_MAX &&
         (!layer.pools || suits_pooling);
}

void stem(const Layer& layer, cudaStream_t stream) {
  const std::array launchers{launcher_for<Math::kFp16>(layer), launcher_for<Math::kBf16>(layer),
                             launcher_for<Math::kTf32>(layer), launcher_for<Math::kSplit>(layer)};
  launchers[static_cast<size_t>(math_of(layer))](layer, stream);
}

}  // namespace jostle::cuda
