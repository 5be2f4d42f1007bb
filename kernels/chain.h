// Applying a tensor's perturbations to one set of lanes.
#pragma once

#include "kernels/perturb.h"

namespace jostle {

// One of a launch's copies.
struct Copy {
  const PerturbContext& context;
  Cursor cursor;
  uint32_t sample = 0;
  const std::byte* source;
  std::byte* pooled;

  JOSTLE_HD Copy(const PerturbContext& launch, uint32_t index)
      : context(launch),
        cursor(*launch.trials.cursor),
        source(launch.source + index * launch.copies.source_stride),
        pooled(launch.pooled + index * launch.copies.pooled_stride) {
    if (is_sample()) {
      sample = cursor.batch * launch.copies.count + index;
    } else {
      cursor.trial += index;
      cursor.row += index;
    }
  }

  // Of trials in lockstep.
  JOSTLE_HD void move_to_next() {
    ++cursor.trial;
    ++cursor.row;
    pooled += context.copies.pooled_stride;
  }

  JOSTLE_HD bool is_sample() const { return context.copies.samples != 0; }
  JOSTLE_HD TrialState& state() const { return context.trials.states[cursor.row]; }

  template <class T = std::byte>
  JOSTLE_HD T* at(const Place& place) const {
    return reinterpret_cast<T*>((place.pooled ? pooled : context.shared) + place.offset);
  }

  // Where its changes are counted. Null for the padding of the last batch.
  JOSTLE_HD unsigned long long* changes() const {
    if (!is_sample()) return &state().changed;
    return sample < context.copies.samples ? &state().changed_activations : nullptr;
  }

  JOSTLE_HD const Stage& stage_of(const Step& step) const {
    return context.stages[cursor.point * context.perturbations + perturbation_of(step.visit)];
  }

  JOSTLE_HD Scene scene_of(const Segment& segment, const Step& step, bool logs) const {
    const TrialTables& trials = context.trials;
    const bool listened_to = logs && trials.flips_per_trial != 0 && !is_sample();
    return {{step.key ^ cursor.seed_key, cursor.trial, sample},
            step.visit,
            segment.native,
            &segment.geometry,
            &step.groups,
            at<const float>(step.peaks),
            pooled + step.prepared,
            context.arena,
            {trials.hits + state().first_hit, state().hits},
            {trials.flips + size_t{cursor.row} * trials.flips_per_trial,
             listened_to ? &state().flips : nullptr, trials.flips_per_trial}};
  }
};

inline constexpr uint32_t kWholeChain = UINT32_MAX;

template <class Kind, class Site>
JOSTLE_HD void apply_kind(const Kind& kind, bool disturbs, typename Site::Values& values,
                          const Site& site) {
  if (disturbs) {
    kind.apply(values, site);
  } else {
    kind.store(values, site);
  }
}

// Every kind's code, compiled once and called from each kernel.
template <class Layout>
JOSTLE_HD_VECTORISED Lanes<float, Layout::kLanes> apply_any_kind(
    const Stage& stage, bool disturbs, Lanes<float, Layout::kLanes> values, Layout layout,
    const Scene& scene) {
  const Site<Layout> site{layout, scene};
  stage.visit([&](const auto& kind) { apply_kind(kind, disturbs, values, site); });
  return values;
}

// Applies the segment's steps that come before perturbation number `until`.
template <class Layout>
JOSTLE_HD void run_chain(Lanes<float, Layout::kLanes>& values, const Copy& copy,
                         const Segment& segment, const Layout& layout, uint32_t until) {
  if (copy.cursor.point == kCleanPoint) return;
  JOSTLE_KEEP_LOOP
  for (uint32_t i = 0; i < segment.steps; ++i) {
    const Step& step = copy.context.steps[segment.first_step + i];
    if (perturbation_of(step.visit) >= until) break;
    const Stage& stage = copy.stage_of(step);
    const bool disturbs = !copy.cursor.fault_free && stage.disturbs(target_of(step.visit));
    const Scene scene =
        copy.scene_of(segment, step, until == kWholeChain && segment.counts_changes);
    values = apply_any_kind(stage, disturbs, values, layout, scene);
  }
}

// Runs a segment's whole chain, whatever its steps are.
struct AnyChain {
  const Segment& segment;

  JOSTLE_HD AnyChain(const Copy& /*copy*/, const Segment& in_memory) : segment(in_memory) {}

  template <class Layout>
  JOSTLE_HD void run(Lanes<float, Layout::kLanes>& values, const Copy& copy,
                     const Layout& layout) const {
    run_chain(values, copy, segment, layout, kWholeChain);
  }
};

// Runs a chain of at most one step, of this kind. It reads its tables once for all lanes and
// trials. Without kDisturbs, it gives what the format holds where there is no fault.
template <class Kind, bool kDisturbs = true>
class OneStepChain {
 public:
  JOSTLE_HD OneStepChain(const Copy& copy, const Segment& in_memory)
      : segment_(in_memory),
        step_in_memory_(copy.context.steps + (in_memory.steps != 0 ? in_memory.first_step : 0)),
        step_(*step_in_memory_),
        native_(in_memory.native),
        logs_(in_memory.counts_changes),
        runs_(in_memory.steps != 0 && copy.cursor.point != kCleanPoint),
        disturbs_(runs_ && !copy.cursor.fault_free &&
                  copy.stage_of(step_).disturbs(target_of(step_.visit))),
        kind_((runs_ ? copy.stage_of(step_) : *copy.context.stages).template as<Kind>()) {}

  template <class Layout>
  JOSTLE_HD void run(Lanes<float, Layout::kLanes>& values, const Copy& copy,
                     const Layout& layout) const {
    if (runs_) apply_kind(kind_, kDisturbs && disturbs_, values, site_of(copy, layout));
  }

  template <class Layout>
  JOSTLE_HD uint32_t suspect_quads(const Copy& copy, const Layout& layout) const {
    return disturbs_ ? kind_.suspect_quads(site_of(copy, layout)) : 0;
  }

 private:
  template <class Layout>
  JOSTLE_HD Site<Layout> site_of(const Copy& copy, const Layout& layout) const {
    Site<Layout> site{layout, copy.scene_of(segment_, step_, logs_)};
    site.native = native_;
    // A pointer to the copy would move that out of registers.
    site.groups = &step_in_memory_->groups;
    return site;
  }

  const Segment& segment_;
  const Step* step_in_memory_;
  Step step_;
  Storage native_;
  bool logs_;
  bool runs_;
  bool disturbs_;
  // Sparse kinds pass their address on, and heavy ones need their registers.
  std::conditional_t<Kind::kSparse || Kind::kHeavy, const Kind&, Kind> kind_;
};

// Whether the tile may differ from what its point's trials hold where they have no fault.
JOSTLE_HD bool is_struck(const Copy& copy, const Tile& tile) {
  const Segment& segment = copy.context.segments[tile.segment];
  if (copy.cursor.point == kCleanPoint || copy.cursor.fault_free || !segment.patchable) return true;
  for (uint32_t i = 0; i < segment.steps; ++i) {
    const Step& step = copy.context.steps[segment.first_step + i];
    const Stage& stage = copy.stage_of(step);
    if (stage.is_random() && stage.touches(copy.scene_of(segment, step, false), tile.first))
      return true;
  }
  return false;
}

// A float as an integer that sorts as the floats do, and that is above zero unless it is NaN.
JOSTLE_HD uint32_t sortable(float value) {
  const auto bits = bits_as<uint32_t>(value);
  return bits >> 31 != 0 ? ~bits : bits | 0x80000000U;
}

JOSTLE_HD float from_sortable(uint32_t bits) {
  return bits_as<float>(bits >> 31 != 0 ? bits & 0x7fffffffU : ~bits);
}

}  // namespace jostle
