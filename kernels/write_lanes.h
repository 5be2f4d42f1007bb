// Writing one set of lanes. The CPU and CUDA loops only decide who handles which.
#pragma once

#include "kernels/chain.h"
#include "kernels/lane_memory.h"

namespace jostle {

// NaN lies outside every range, and becomes the value in it that is nearest to zero.
template <int N>
JOSTLE_HD void keep_in_range(Lanes<float, N>& values, const Copy& copy, const Segment& segment) {
  const auto* range = copy.at<const uint32_t>({segment.range});
  const float low = -from_sortable(range[0]);
  const float high = from_sortable(range[1]);
  JOSTLE_UNROLL
  for (int i = 0; i < N; ++i) {
    const float inside = clamped(values[i] == values[i] ? values[i] : 0, low, high);
    values[i] = copy.cursor.zeroes_outliers && inside != values[i] ? 0 : inside;
  }
}

// Neither the sign of a zero nor a NaN that was there already is a change.
template <class Layout>
JOSTLE_HD uint32_t count_changes(const Lanes<float, Layout::kLanes>& values,
                                 const Lanes<float, Layout::kLanes>& before, const Layout& layout,
                                 uint32_t size) {
  const auto differs = [&](int i) { return (values[i] != before[i]) & (before[i] == before[i]); };
  uint32_t changed = 0;
  if (layout.element(Layout::kLanes - 1) < size) {
    JOSTLE_UNROLL
    for (int i = 0; i < Layout::kLanes; ++i) changed += differs(i) ? 1 : 0;
  } else {
    JOSTLE_UNROLL
    for (int i = 0; i < Layout::kLanes; ++i)
      changed += differs(i) & (layout.element(i) < size) ? 1 : 0;
  }
  return changed;
}

// Turns source values into the trial's. Returns how many of them that altered.
template <class Chain, class Layout>
JOSTLE_HD uint32_t disturb(Lanes<float, Layout::kLanes>& values, const Copy& copy,
                           const Segment& segment, const Chain& chain, const Layout& layout) {
  const auto before = values;
  chain.run(values, copy, layout);
  if ((segment.guarded_by >> copy.cursor.protection & 1U) != 0)
    keep_in_range(values, copy, segment);
  if (segment.rounds_to_stored) {
    with_type(segment.stored, [&](auto type) {
      JOSTLE_UNROLL
      for (int i = 0; i < Layout::kLanes; ++i) values[i] = type.nearest(values[i]).value();
    });
  }
  return segment.counts_changes ? count_changes(values, before, layout, segment.geometry.size) : 0;
}

template <class Layout>
JOSTLE_HD void apply_fold(Lanes<float, Layout::kLanes>& values, const float* scale,
                          const Geometry& geometry, const Layout& layout) {
  const uint32_t last = geometry.size - 1;
  const auto scale_at = [&](int lane) {
    const uint32_t element = layout.element(lane);
    return scale[geometry.stride.quotient(element < last ? element : last)];
  };
  constexpr int kRun = Layout::kContiguous ? Layout::kLanes : 4;
  if (geometry.stride.divisor() % kRun == 0) {
    JOSTLE_UNROLL
    for (int lane = 0; lane < Layout::kLanes; lane += kRun) {
      const float shared = scale_at(lane);
      JOSTLE_UNROLL
      for (int i = 0; i < kRun; ++i) values[lane + i] *= shared;
    }
  } else {
    JOSTLE_UNROLL
    for (int i = 0; i < Layout::kLanes; ++i) values[i] *= scale_at(i);
  }
}

template <class Layout>
JOSTLE_HD Lanes<float, Layout::kLanes> load_tile(const std::byte* source, const Tile& tile,
                                                 const Layout& layout) {
  return load_lanes(source + tile.source, tile.stored, tile.size, layout);
}

// Perturbs, then folds, casts and stores. Returns how many values changed. `await_folds` is called
// before any fold's scale is read.
template <class Chain, class Layout, class Await>
JOSTLE_HD uint32_t write_lanes(Lanes<float, Layout::kLanes> values, const Copy& copy,
                               const Segment& segment, const Chain& chain, const Layout& layout,
                               Await await_folds) {
  const uint32_t changed = disturb(values, copy, segment, chain, layout);
  await_folds();
  if (segment.folded)
    apply_fold(values, copy.at<const float>(segment.fold_scale), segment.geometry, layout);
  store_lanes(values, copy.at(segment.target), segment.written, segment.geometry.size, layout);
  return changed;
}

inline constexpr int kFoldInputs = 5;

// Four channels of one of a fold's inputs, perturbed. Adds to `changed`.
JOSTLE_HD Quartet fold_input(const Copy& copy, const Fold& fold, int input, uint32_t first,
                             uint32_t& changed) {
  const int32_t index = input == 0   ? fold.gain
                        : input == 1 ? fold.shift
                        : input == 2 ? fold.conv_bias
                        : input == 3 ? fold.mean
                                     : fold.variance;
  if (index == kNoSegment) return input == 0 ? Quartet{{1, 1, 1, 1}} : Quartet{};
  const LaneLayout<4, 4> layout{first};
  const Segment& segment = copy.context.segments[index];
  Quartet values = load_lanes(copy.source + segment.source, segment.stored, fold.channels, layout);
  changed += disturb(values, copy, segment, AnyChain(copy, segment), layout);
  return values;
}

JOSTLE_HD void write_fold(const Copy& copy, const Fold& fold,
                          const Lanes<Quartet, kFoldInputs>& inputs, uint32_t first) {
  const auto& [gain, shift, conv_bias, mean, variance] = inputs.lane;
  Quartet scale;
  Quartet bias;
  JOSTLE_UNROLL
  for (int i = 0; i < 4; ++i) {
    scale[i] = gain[i] / sqrtf(variance[i] + fold.epsilon);
    bias[i] = fmaf(conv_bias[i] - mean[i], scale[i], shift[i]);
  }
  const LaneLayout<4, 4> layout{first};
  store_lanes(scale, copy.at(fold.scale), Storage::kFp32, fold.channels, layout);
  store_lanes(bias, copy.at(fold.bias), fold.written, fold.channels, layout);
}

// Decides whether a trial must write a tile, and keeps the tile's state up to date.
class Patch {
 public:
  Patch() = default;
  JOSTLE_HD Patch(const Copy& copy, const WriteLaunch& launch, uint32_t tile) {
    if (!launch.patches) return;
    state_ = copy.at<TileState>({launch.tile_states, true}) + tile;
    outcome_ = is_struck(copy, launch.tiles.first[tile]) ? 0 : copy.cursor.point + 1;
  }

  JOSTLE_HD bool is_needed() const { return outcome_ == 0 || state_->unstruck_at != outcome_; }

  // `changed` is ignored if it was not needed. Returns the tile's changes either way.
  JOSTLE_HD uint32_t finish(uint32_t changed) const {
    if (state_ == nullptr) return changed;
    if (is_needed()) *state_ = {outcome_, changed};
    return state_->changed;
  }

 private:
  TileState* state_ = nullptr;
  int32_t outcome_ = 0;
};

}  // namespace jostle
