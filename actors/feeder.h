// The feeder puts batches on one device: all of them once, or a few at a time on a carousel.
#pragma once

#include "actors/handles.h"

namespace jostle {

struct LoadAll {};
struct Board {};
struct LoadAhead {};

// Asks for one ticket's batch, and gives up the previous ticket unless this is the rider's first.
struct TakeBatch {
  uint64_t ticket;
  bool first;
};

struct Alight {
  uint64_t ticket;
};

struct AllBatches {
  std::vector<at::Tensor> batches;
};

struct StreamedBatch {
  at::Tensor bytes;
  std::shared_ptr<Event> ready;
};

using Feeder = caf::typed_actor<caf::replies_to<LoadAll>::with<AllBatches>,
                                caf::replies_to<Board>::with<uint64_t>,
                                caf::replies_to<TakeBatch>::with<StreamedBatch>,
                                caf::reacts_to<Alight>, caf::reacts_to<LoadAhead>>;

Feeder spawn_feeder(caf::actor_system& system, const ExperimentHandle& experiment,
                    at::Device device);

// An evaluator's end of the feeder.
std::unique_ptr<BatchSource> connect(const Feeder& feeder, const Experiment& experiment,
                                     const Allotment& allotment);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::LoadAll)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Board)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::LoadAhead)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::TakeBatch)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Alight)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::AllBatches)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::StreamedBatch)
