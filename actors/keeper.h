// The keeper holds each model once, and one pristine copy of it on each device, for all jobs.
#pragma once

#include "actors/handles.h"

namespace jostle {

struct LoadModel {
  std::filesystem::path path;
};

struct PlaceModel {
  ModelHandle model;
  at::Device device = at::kCPU;
};

struct PristineCopy {
  at::Tensor bytes;
};

using Keeper = caf::typed_actor<caf::replies_to<LoadModel>::with<ModelHandle>,
                                caf::replies_to<PlaceModel>::with<PristineCopy>>;

Keeper spawn_keeper(caf::actor_system& system);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::LoadModel)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::PlaceModel)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::PristineCopy)
