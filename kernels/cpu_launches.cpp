#include <ATen/Parallel.h>

#include <atomic>

#include "kernels/launches.h"
#include "kernels/score_rows.h"
#include "kernels/survey_lanes.h"

namespace jostle {
namespace {

using Layout = LaneLayout<64, 4>;

uint32_t end_of(const Tile& tile) { return std::min(tile.first + kTileElements, tile.size); }

struct Gather {
  static void raise(uint32_t* peak, uint32_t bits) {
    const std::atomic_ref shared(*peak);
    for (uint32_t seen = shared.load(); seen < bits && !shared.compare_exchange_weak(seen, bits);) {
    }
  }
  static void add(unsigned long long* sum, uint64_t term) {
    if (sum != nullptr && term != 0) std::atomic_ref(*sum) += term;
  }
};

JOSTLE_HD_VECTORISED uint32_t write_tile(const Copy& copy, const Tile& tile) {
  const Segment& segment = copy.context.segments[tile.segment];
  uint32_t changed = 0;
  for (uint32_t first = tile.first; first < end_of(tile); first += Layout::kLanes) {
    changed += write_lanes(load_tile(copy.source, tile, Layout{first}), copy, segment,
                           AnyChain(copy, segment), Layout{first}, [] {});
  }
  return changed;
}

JOSTLE_HD_VECTORISED void survey_tile(const Copy& copy, const SurveyLaunch& launch,
                                      const Tile& tile) {
  for (uint32_t first = tile.first; first < end_of(tile); first += Layout::kLanes) {
    survey_lanes(copy, launch, tile, Layout{first}, Gather{});
  }
}

void write_folds(const Copy& copy, Items<Fold> folds) {
  uint32_t changed = 0;
  for (const Fold& fold : std::span(folds.first, folds.count)) {
    for (uint32_t first = 0; first < fold.channels; first += 4) {
      Lanes<Quartet, kFoldInputs> inputs;
      for (int i = 0; i < kFoldInputs; ++i) inputs[i] = fold_input(copy, fold, i, first, changed);
      write_fold(copy, fold, inputs, first);
    }
  }
  Gather::add(copy.changes(), changed);
}

template <class Body>
void for_each_tile(const PerturbContext& context, uint32_t tiles, const Body& body) {
  constexpr int64_t kTilesPerTask = 16;
  at::parallel_for(
      0, int64_t{tiles} * context.copies.count, kTilesPerTask, [&](int64_t begin, int64_t end) {
        for (int64_t i = begin; i < end; ++i) {
          body(Copy(context, static_cast<uint32_t>(i / tiles)), static_cast<uint32_t>(i % tiles));
        }
      });
}

struct Alone {
  static uint32_t rank() { return 0; }
  static uint32_t size() { return 1; }
  static void increment(uint32_t* count) { ++std::atomic_ref(*count); }
  template <class T>
  static T merge_all(const T& mine) {
    return mine;
  }
};

class CpuLaunches final : public Launches {
 public:
  void survey(const PerturbContext& context, const SurveyLaunch& launch) const override {
    for_each_tile(context, launch.tiles.count, [&](const Copy& copy, uint32_t tile) {
      survey_tile(copy, launch, launch.tiles.first[tile]);
    });
  }

  void write(const PerturbContext& context, const WriteLaunch& launch) const override {
    for (uint32_t copy = 0; copy < context.copies.count; ++copy)
      write_folds({context, copy}, launch.folds);
    for_each_tile(context, launch.tiles.count, [&](const Copy& copy, uint32_t tile) {
      const Patch patch(copy, launch, tile);
      const uint32_t changed = patch.is_needed() ? write_tile(copy, launch.tiles.first[tile]) : 0;
      Gather::add(copy.changes(), patch.finish(changed));
    });
  }

  void score(const ScoreLaunch& launch) const override {
    const int64_t parts_per_task = 1 + (int64_t{1} << 16) / launch.classes;
    for (uint32_t copy = 0; copy < launch.copies; ++copy) {
      at::parallel_for(0, launch.parts(), parts_per_task, [&](int64_t begin, int64_t end) {
        for (int64_t part = begin; part < end; ++part) {
          score_part(launch, copy, static_cast<uint32_t>(part), Alone{});
        }
      });
      add_parts(launch, copy, Alone{});
    }
    advance_cursor(launch);
  }
};

}  // namespace

const Launches& cpu_launches() {
  static const CpuLaunches launches;
  return launches;
}

}  // namespace jostle
