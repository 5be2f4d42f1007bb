// Surveying one set of lanes. A Gather has raise(), an atomic maximum, and add(), an atomic sum.
// Both work on integers, so the order in which threads come changes nothing.
#pragma once

#include "kernels/write_lanes.h"

namespace jostle {

// Passes `emit` each run of lanes in one group, with their values combined.
template <class Site, class Group, class Combine, class Emit>
JOSTLE_HD void by_runs(const Lanes<uint32_t, Site::kLanes>& values, const Site& site,
                       Group group_of, Combine combine, Emit emit) {
  uint32_t group = group_of(site.first);
  const bool one_run = site.groups->keeps_together(*site.geometry, Site::kLanes);
  uint32_t combined = 0;
  JOSTLE_UNROLL
  for (int i = 0; i < Site::kLanes; ++i) {
    if (const uint32_t next = one_run ? group : group_of(site.element(i)); next != group) {
      emit(group, combined);
      group = next;
      combined = 0;
    }
    if (site.element(i) < site.geometry->size) combined = combine(combined, values[i]);
  }
  emit(group, combined);
}

template <class Site, class Gather>
JOSTLE_HD void survey_peaks(const typename Site::Values& values, const Site& site, uint32_t* peaks,
                            Gather gather) {
  // The bits of magnitudes sort as the magnitudes do.
  Lanes<uint32_t, Site::kLanes> sizes;
  JOSTLE_UNROLL
  for (int i = 0; i < Site::kLanes; ++i)
    sizes[i] = is_finite(values[i]) ? bits_as<uint32_t>(fabsf(values[i])) : 0;
  by_runs(
      sizes, site, [&](uint32_t element) { return site.groups->group_of(*site.geometry, element); },
      [](uint32_t a, uint32_t b) { return a > b ? a : b; },
      [&](uint32_t group, uint32_t size) { gather.raise(peaks + group, size); });
}

template <class Site, class Gather>
JOSTLE_HD void survey_sums(const Lanes<typename Site::Values, 2>& terms, const Site& site,
                           Gather gather) {
  auto* sums = reinterpret_cast<unsigned long long*>(site.prepared);
  JOSTLE_UNROLL
  for (int which = 0; which < 2; ++which) {
    // Terms are near 1 or below. This many of them fit in 32 bits, on a GPU's warp too.
    Lanes<uint32_t, Site::kLanes> fixed;
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) {
      fixed[i] =
          static_cast<int32_t>(fmaf(terms[which][i] < 16 ? terms[which][i] : 16, 0x1p20F, 0.5F));
    }
    by_runs(
        fixed, site,
        [&](uint32_t element) {
          return site.groups->array_of(site.groups->group_of(*site.geometry, element));
        },
        [](uint32_t a, uint32_t b) { return a + b; },
        [&](uint32_t array, uint32_t sum) { gather.add(sums + size_t{2} * array + which, sum); });
  }
}

template <class Layout, class Gather>
JOSTLE_HD void survey_range(const Lanes<float, Layout::kLanes>& values, const Layout& layout,
                            uint32_t size, uint32_t* range, Gather gather) {
  float low = INFINITY;
  float high = -INFINITY;
  JOSTLE_UNROLL
  for (int i = 0; i < Layout::kLanes; ++i) {
    if (layout.element(i) >= size) continue;
    low = values[i] < low ? values[i] : low;
    high = values[i] > high ? values[i] : high;
  }
  gather.raise(range, sortable(-low));
  gather.raise(range + 1, sortable(high));
}

template <class Layout, class Gather>
JOSTLE_HD void survey_lanes(const Copy& copy, const SurveyLaunch& launch, const Tile& tile,
                            const Layout& layout, Gather gather) {
  static_assert(Layout::kContiguous);
  auto values = load_tile(copy.source, tile, layout);
  const Segment& segment = copy.context.segments[tile.segment];
  if (launch.subject == SurveyLaunch::Subject::kRange) {
    survey_range(values, layout, tile.size, copy.at<uint32_t>({segment.range}), gather);
    return;
  }
  run_chain(values, copy, segment, layout, launch.perturbation);
  const Step* step = copy.context.steps + segment.first_step;
  while (perturbation_of(step->visit) != launch.perturbation) ++step;
  const Site<Layout> site{layout, copy.scene_of(segment, *step, false)};
  if (launch.subject == SurveyLaunch::Subject::kPeaks) {
    survey_peaks(values, site, copy.at<uint32_t>(step->peaks), gather);
  } else if (copy.cursor.point != kCleanPoint) {
    copy.stage_of(*step).visit([&]<class Kind>(const Kind& kind) {
      if constexpr (Kind::kPreparation == Preparation::kSums) {
        if (kind.wants_sums()) survey_sums(kind.tally(values, site), site, gather);
      } else if constexpr (Kind::kPreparation == Preparation::kFunction) {
        kind.expose(values, site, launch.spacing);
      }
    });
  }
}

}  // namespace jostle
