// The tables that tell the perturbation kernels what to read and write. They hold offsets, not
// pointers, so one set serves every pooled buffer on every device.
#pragma once

#include "kernels/cursor.h"
#include "perturbations/stage.h"

namespace jostle {

// Somewhere in an evaluator's pooled buffer, or else in the one that all evaluators share.
struct Place {
  uint64_t offset = 0;
  bool pooled = false;
};

// One perturbation's visit to one tensor.
struct alignas(16) Step {
  uint64_t key;
  uint32_t visit;
  PeakGroups groups;
  Place peaks;
  uint64_t prepared;  // in the pooled buffer
};

// One tensor's way from its source to the form that the graph consumes.
struct alignas(16) Segment {
  Place target;
  Place fold_scale;  // one factor per channel, if `folded`
  uint32_t first_step = 0;
  uint32_t steps = 0;
  Storage stored = Storage::kFp32;
  Storage written = Storage::kFp32;
  Storage native = Storage::kFp32;
  bool rounds_to_stored = false;  // the study runs in a 16-bit model's own dtype
  bool folded = false;
  bool counts_changes = false;  // true for one segment of each targeted tensor
  bool patchable = false;       // a tile depends on nothing but its own draws
  uint32_t guarded_by = 0;      // a bit for each protection that keeps it within its clean range
  Geometry geometry;
  uint64_t source;  // offset in the pristine model
  uint64_t range;   // offset of that range in the shared buffer
};

// It repeats what the first loads need, so that they do not wait for the segment.
struct alignas(16) Tile {
  uint64_t source;
  uint32_t segment;
  uint32_t first;
  uint32_t size;
  Storage stored;
};

// What a tile of a pooled buffer holds, so that a trial with no fault in it can leave it be.
struct TileState {
  int32_t unstruck_at;  // one more than the point, or 0 if the tile must be written again
  uint32_t changed;
};

inline constexpr int32_t kNoSegment = -1;

// A batch norm that becomes a scale on a convolution's weights, and a bias.
struct Fold {
  int32_t gain = kNoSegment;
  int32_t shift = kNoSegment;
  int32_t conv_bias = kNoSegment;
  int32_t mean = kNoSegment;
  int32_t variance = kNoSegment;
  uint32_t channels = 0;
  float epsilon = 0;
  Storage written = Storage::kFp32;
  Place scale;
  Place bias;
};

// What the host tells the kernels about one trial, and what they count for it.
struct TrialState {
  unsigned long long changed;  // the type is the one that CUDA adds atomically
  unsigned long long changed_activations;
  uint32_t first_hit;
  uint32_t hits;
  uint32_t flips;
};

// An evaluator's run of trials. The arrays are by row.
struct TrialTables {
  const Cursor* cursor;
  TrialState* states;
  const Hit* hits;
  Flip* flips;
  uint32_t flips_per_trial;
};

// One launch serves several trials of the same weights, or the samples of one activation.
struct Copies {
  uint32_t count = 1;
  uint32_t samples = 0;  // in the data set, if the copies are samples
  uint64_t source_stride = 0;
  uint64_t pooled_stride = 0;
};

// All pointers are to the device's memory.
struct PerturbContext {
  const std::byte* source;
  std::byte* shared;
  std::byte* pooled;
  const Segment* segments;
  const Step* steps;
  const Stage* stages;  // by point, then by perturbation
  uint32_t perturbations;
  const std::byte* arena;
  TrialTables trials;
  Copies copies;
};

inline constexpr uint32_t kMixedKinds = UINT32_MAX;

struct WriteLaunch {
  Items<Fold> folds;
  Items<Tile> tiles;
  uint32_t kind;         // if no chain is longer than one step of this kind; else kMixedKinds
  bool patches;          // tiles that hold the right values already are skipped
  uint64_t tile_states;  // offset in the pooled buffer, if so
};

// A pass over the values that one perturbation receives. What it adds to starts at zero.
struct SurveyLaunch {
  enum class Subject : uint8_t { kPeaks, kRange, kPreparation };

  Items<Tile> tiles;
  Subject subject;
  uint32_t perturbation;
  uint64_t spacing;  // of a function's arguments, in floats
};

}  // namespace jostle
