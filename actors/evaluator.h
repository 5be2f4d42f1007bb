// An evaluator runs trials on a stream, a pooled buffer and a thread of its own.
#pragma once

#include "actors/feeder.h"
#include "actors/perturber.h"

namespace jostle {

struct Prepare {};

struct Prepared {
  std::optional<std::string> obstacle;  // why its graph could not be captured
};

// One evaluator on each device does this before any runs a trial.
struct RunBaselines {
  StopFlag stop;
};

// One message covers many trials where a trial is shorter than a round trip.
struct RunTrials {
  TrialSpan span;
  uint64_t seed_key;
  StopFlag stop;
  std::vector<Array> inputs;  // for an experiment that takes them
};

using Evaluator = caf::typed_actor<caf::replies_to<Prepare>::with<Prepared>,
                                   caf::replies_to<RunBaselines>::with<Rows>,
                                   caf::replies_to<RunTrials>::with<SpanResult>>;

Evaluator spawn_evaluator(const Perturber& perturber, const Feeder& feeder,
                          const ExperimentHandle& experiment, const Allotment& allotment);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Prepare)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Prepared)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::RunBaselines)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::RunTrials)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::SpanResult)
