// What the perturbation kernels do for one set of weights or one tap, before it is on any device.
#pragma once

#include "kernels/perturb.h"
#include "models/selection.h"

namespace jostle {

// With the seed's, the key of a perturbation's draws on one tensor.
uint64_t draw_key(uint32_t perturbation, const std::string& name);

struct KernelProgram {
  struct Pass {
    std::vector<Fold> folds;
    std::vector<Tile> tiles;
  };

  // It fills one stretch of a buffer: the pooled one in every trial, or the shared one once.
  struct Survey {
    SurveyLaunch::Subject subject;
    uint32_t perturbation;
    std::vector<Tile> tiles;
    Place place;
    uint64_t bytes;
    uint32_t arguments = 0;  // if a function follows: how many share the stretch
  };

  std::vector<Segment> segments;
  std::vector<Step> steps;
  std::vector<Survey> surveys;
  Pass once;         // what no perturbation reaches goes to the shared buffer
  Pass every_trial;  // the rest goes to a pooled one
  uint32_t kind = kMixedKinds;
  std::optional<uint64_t> tile_states;  // if tiles are patched
  uint64_t shared_bytes = 0;
  uint64_t pooled_bytes = 0;
};

class ProgramBuilder {
 public:
  // Activations are surveyed once, on clean data. Weights are surveyed as each stage receives them.
  ProgramBuilder(const Study& study, bool on_activations)
      : study_(study), on_activations_(on_activations) {}

  Place allocate(uint64_t bytes, bool pooled);

  // Fills in the steps. Segments of one name are forms of one tensor, and the first counts for all.
  int32_t add_segment(const std::string& name, const Treatment& treatment, Segment segment);
  bool has(const std::string& name) const { return first_segments_.contains(name); }

  // Gives the segment a place, in the pooled buffer if it can differ between trials.
  Place write(int32_t segment, Storage storage, bool pooled, std::optional<Place> fold_scale = {});
  void add_fold(const Fold& fold) { pass_for(fold.scale).folds.push_back(fold); }

  KernelProgram finish();

 private:
  KernelProgram::Pass& pass_for(const Place& place) {
    return place.pooled ? program_.every_trial : program_.once;
  }
  void add_tiles(int32_t segment, std::vector<Tile>& tiles) const;
  void add_range_survey();
  void add_surveys(uint32_t perturbation);
  void add_survey(KernelProgram::Survey survey,
                  const std::function<uint64_t(const Segment&, Step&, bool, Place)>& claim);
  bool is_worth_patching() const;

  const Study& study_;
  bool on_activations_;
  KernelProgram program_;
  std::map<std::string, int32_t> first_segments_;
};

}  // namespace jostle
