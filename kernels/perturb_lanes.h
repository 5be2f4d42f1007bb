// What happens to one set of lanes. The CPU and CUDA loops only decide who handles which.
#pragma once

#include <type_traits>

#include "kernels/lane_memory.h"
#include "kernels/perturb.h"

namespace jostle {

// In place of a kind: look each stage's kind up as the chain runs.
struct AnyKind {};

inline constexpr uint32_t kWholeChain = UINT32_MAX;

// Applies the segment's steps that come before perturbation number `until`.
template <class Only, class Layout>
JOSTLE_HD void run_chain(Lanes<float, Layout::kLanes>& values, const PerturbContext& context,
                         const Cursor& cursor, const Segment& segment, const Layout& layout,
                         uint32_t until) {
  if (cursor.point == kCleanPoint) return;
  const Stage* stages = context.stages + static_cast<size_t>(cursor.point) * context.perturbations;
  for (uint32_t i = 0; i < segment.steps; ++i) {
    const Step& step = context.steps[segment.first_step + i];
    if (step.perturbation >= until) break;
    const Site<Layout> site{layout,
                            {step.key ^ cursor.seed_key, cursor.trial, 0},
                            &segment.geometry,
                            reinterpret_cast<const float*>(context.pooled + step.measured),
                            context.arena};
    const Stage& stage = stages[step.perturbation];
    if constexpr (std::is_same_v<Only, AnyKind>) {
      stage.visit([&](const auto& kind) { kind.apply(values, site); });
    } else {
      stage.as<Only>().apply(values, site);
    }
  }
}

// Turns pristine values into the trial's weights. Returns how many of them that altered.
template <class Only, class Layout>
JOSTLE_HD uint32_t disturb(Lanes<float, Layout::kLanes>& values, const PerturbContext& context,
                           const Cursor& cursor, const Segment& segment, const Layout& layout) {
  const auto pristine = values;
  run_chain<Only>(values, context, cursor, segment, layout, kWholeChain);
  if (segment.rounds_to_stored) {
    with_type(segment.stored, [&](auto type) {
      JOSTLE_UNROLL
      for (int i = 0; i < Layout::kLanes; ++i) values[i] = type.nearest(values[i]).value();
    });
  }
  if (!segment.counts_changes) return 0;
  const uint32_t size = segment.geometry.size;
  uint32_t changed = 0;
  JOSTLE_UNROLL
  for (int i = 0; i < Layout::kLanes; ++i) {
    // Neither the sign of a zero nor a NaN that was there already is a change.
    const bool differs = (values[i] != pristine[i]) & (pristine[i] == pristine[i]);
    changed += differs & (layout.element(i) < size) ? 1 : 0;
  }
  return changed;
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

// Perturbs, then folds, casts and stores. Returns how many weights changed.
template <class Only, class Layout>
JOSTLE_HD uint32_t write_lanes(const PerturbContext& context, const Tile& tile,
                               const Layout& layout) {
  auto values = load_lanes(context.pristine + tile.source, tile.stored, tile.size, layout);
  const Segment& segment = context.segments[tile.segment];
  const uint32_t changed = disturb<Only>(values, context, *context.cursor, segment, layout);
  if (segment.folded) {
    apply_fold(values, reinterpret_cast<const float*>(context.at(segment.fold_scale)),
               segment.geometry, layout);
  }
  store_lanes(values, context.at(segment.target), segment.written, tile.size, layout);
  return changed;
}

// Works out four channels of a fold from perturbed parameters. Returns how many changed.
template <class Only>
JOSTLE_HD uint32_t fold_channels(const PerturbContext& context, const Fold& fold, uint32_t first) {
  const LaneLayout<4, 4> layout{first};
  const Lanes<int32_t, 5> inputs{{fold.gain, fold.shift, fold.conv_bias, fold.mean, fold.variance}};
  Lanes<Lanes<float, 4>, 5> read{{{{1, 1, 1, 1}}}};
  uint32_t changed = 0;
  for (int input = 0; input < 5; ++input) {
    if (inputs[input] == kNoSegment) continue;
    const Segment& segment = context.segments[inputs[input]];
    auto values =
        load_lanes(context.pristine + segment.source, segment.stored, fold.channels, layout);
    changed += disturb<Only>(values, context, *context.cursor, segment, layout);
    read[input] = values;
  }
  const auto& [gain, shift, conv_bias, mean, variance] = read.lane;
  Lanes<float, 4> scale;
  Lanes<float, 4> bias;
  JOSTLE_UNROLL
  for (int i = 0; i < 4; ++i) {
    scale[i] = gain[i] / sqrtf(variance[i] + fold.epsilon);
    bias[i] = fmaf(conv_bias[i] - mean[i], scale[i], shift[i]);
  }
  store_lanes(scale, context.at(fold.scale), Storage::kFp32, fold.channels, layout);
  store_lanes(bias, context.at(fold.bias), fold.written, fold.channels, layout);
  return changed;
}

// Finds the peaks that a perturbation needs. `raise(peak, bits)` must be an atomic maximum: the
// bits of magnitudes sort as the magnitudes do.
template <class Layout, class Raise>
JOSTLE_HD void measure_lanes(const PerturbContext& context, const Tile& tile, const Layout& layout,
                             uint32_t perturbation, Raise&& raise) {
  auto values = load_lanes(context.pristine + tile.source, tile.stored, tile.size, layout);
  const Segment& segment = context.segments[tile.segment];
  run_chain<AnyKind>(values, context, *context.cursor, segment, layout, perturbation);
  const Step* step = context.steps + segment.first_step;
  while (step->perturbation != perturbation) ++step;
  auto* peaks = reinterpret_cast<uint32_t*>(context.pooled + step->measured);
  PeakGroups groups;
  context.stages[perturbation].visit([&](const auto& kind) { groups = kind.peak_groups(); });

  uint32_t group = groups.group_of(segment.geometry, layout.first);
  float largest = 0;
  JOSTLE_UNROLL
  for (int i = 0; i < Layout::kLanes; ++i) {
    const uint32_t next = groups.group_of(segment.geometry, layout.element(i));
    if (next != group) {
      raise(peaks + group, bits_as<uint32_t>(largest));
      group = next;
      largest = 0;
    }
    if (layout.element(i) < tile.size && is_finite(values[i])) {
      largest = fmaxf(largest, fabsf(values[i]));
    }
  }
  raise(peaks + group, bits_as<uint32_t>(largest));
}

}  // namespace jostle
