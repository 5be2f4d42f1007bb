#include <ATen/Parallel.h>

#include <atomic>

#include "kernels/launches.h"
#include "kernels/perturb_lanes.h"
#include "kernels/score_rows.h"

// One build serves any x86-64 processor with the widest vectors that it has.
#if defined(__x86_64__) && !defined(__clang__)
#define JOSTLE_VECTORISED \
  [[gnu::flatten, gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define JOSTLE_VECTORISED
#endif

namespace jostle {
namespace {

using Layout = LaneLayout<64, 4>;

uint32_t end_of(const Tile& tile) { return std::min(tile.first + kTileElements, tile.size); }

JOSTLE_VECTORISED uint32_t write_tile(const PerturbContext& context, const Tile& tile) {
  uint32_t changed = 0;
  for (uint32_t first = tile.first; first < end_of(tile); first += Layout::kLanes) {
    changed += write_lanes<AnyKind>(context, tile, Layout{first});
  }
  return changed;
}

JOSTLE_VECTORISED void measure_tile(const PerturbContext& context, const Tile& tile,
                                    uint32_t perturbation) {
  const auto raise = [](uint32_t* peak, uint32_t bits) {
    const std::atomic_ref shared(*peak);
    for (uint32_t seen = shared.load(); seen < bits && !shared.compare_exchange_weak(seen, bits);) {
    }
  };
  for (uint32_t first = tile.first; first < end_of(tile); first += Layout::kLanes) {
    measure_lanes(context, tile, Layout{first}, perturbation, raise);
  }
}

template <class Body>
void for_each_tile(Items<Tile> tiles, const Body& body) {
  constexpr int64_t kTilesPerTask = 16;
  at::parallel_for(0, tiles.count, kTilesPerTask, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) body(tiles.first[i]);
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
  void measure(const PerturbContext& context, Items<Tile> tiles,
               uint32_t perturbation) const override {
    for_each_tile(tiles, [&](const Tile& tile) { measure_tile(context, tile, perturbation); });
  }

  void write_weights(const PerturbContext& context, Items<Fold> folds, Items<Tile> tiles,
                     uint32_t /*kind*/) const override {
    const std::atomic_ref changed(context.changed[context.cursor->row]);
    for (const Fold* fold = folds.first; fold != folds.first + folds.count; ++fold) {
      for (uint32_t first = 0; first < fold->channels; first += 4) {
        changed += fold_channels<AnyKind>(context, *fold, first);
      }
    }
    for_each_tile(tiles, [&](const Tile& tile) { changed += write_tile(context, tile); });
  }

  void score(const ScoreLaunch& launch) const override {
    const int64_t parts = launch.parts();
    const int64_t parts_per_task = 1 + (int64_t{1} << 16) / launch.classes;
    at::parallel_for(0, parts, parts_per_task, [&](int64_t begin, int64_t end) {
      for (int64_t part = begin; part < end; ++part) {
        score_part(launch, static_cast<uint32_t>(part), Alone{});
      }
    });
    finish_batch(launch, Alone{});
  }
};

}  // namespace

const Launches& cpu_launches() {
  static const CpuLaunches launches;
  return launches;
}

}  // namespace jostle
