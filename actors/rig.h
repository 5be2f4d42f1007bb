#pragma once

#include <list>
#include <mutex>

#include "actors/crew.h"

namespace jostle {

// A planned experiment and its crews. Evaluators keep nothing between spans, so all jobs that
// differ only in their seed, trials and goals share one rig, at once or in turn.
class Rig {
 public:
  // The keeper's rig for this study, planned. `bound` is the study as it has met the model. With
  // `resumed`, which names `folder`, it has that run's plan.
  static RigHandle find(const Keeper& keeper, const Study& bound, const ModelHandle& model,
                        const Samples& samples, const std::optional<RunRecord>& resumed = {},
                        const std::string& folder = "");

  const Experiment& experiment() const { return *experiment_; }
  // The first call takes their memory, and blocks until they are ready.
  const std::list<Crew>& crews(const Keeper& keeper, const StopFlag& stop);

  // After an evaluator has failed, no further job gets this rig.
  void mark_broken() { broken_ = true; }
  bool is_broken() const { return broken_; }

 private:
  std::mutex mutex_;
  ExperimentHandle experiment_;
  std::list<Crew> crews_;
  std::atomic<bool> broken_ = false;
};

// The study's data, through the keeper.
Samples load_samples(const Keeper& keeper, const Study& study, const Model& model);

}  // namespace jostle
