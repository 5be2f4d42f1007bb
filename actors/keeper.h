// The keeper holds what jobs share: each model once, one pristine copy of it on each device, data
// files, and rigs. What no job uses stays until its room is needed.
#pragma once

#include "actors/handles.h"

namespace jostle {

class Rig;
using RigHandle = std::shared_ptr<Rig>;

// These read a file again if it has changed.
struct LoadModel {
  std::filesystem::path path;
};
struct LoadArrays {
  std::filesystem::path path;
};

struct PlaceModel {
  ModelHandle model;
  at::Device device = at::kCPU;
};

struct PristineCopy {
  at::Tensor bytes;
};

// The one that has this key, or a new one.
struct FindRig {
  std::string key;
};

// Sets the experiment's memory aside for the rig. It is refused as busy while others hold too much.
struct ReserveRoom {
  const Rig* rig;
  ExperimentHandle experiment;
};

struct CountHoldings {};

struct Holdings {
  size_t models;
  std::map<std::string, uint64_t> reserved_bytes;  // by device
};

using Keeper = caf::typed_actor<
    caf::replies_to<LoadModel>::with<ModelHandle>, caf::replies_to<LoadArrays>::with<ArrayFile>,
    caf::replies_to<PlaceModel>::with<PristineCopy>, caf::replies_to<FindRig>::with<RigHandle>,
    caf::replies_to<ReserveRoom>::with<caf::ok_atom>,
    caf::replies_to<CountHoldings>::with<Holdings>>;

// `memory` limits what all rigs together take on each device.
Keeper spawn_keeper(caf::actor_system& system, std::optional<uint64_t> memory = {});

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::LoadModel)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::LoadArrays)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::ArrayFile)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::PlaceModel)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::PristineCopy)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::FindRig)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::RigHandle)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::ReserveRoom)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::CountHoldings)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Holdings)
