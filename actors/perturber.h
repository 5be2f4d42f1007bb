// The perturber owns one device's weight program and its bounded pool of buffers. A captured graph
// freezes its pointers, so an evaluator leases a buffer for as long as it lives, and records the
// perturbation kernel's launch with its own forward pass.
#pragma once

#include "actors/keeper.h"

namespace jostle {

struct LeaseBuffer {};

using Perturber = caf::typed_actor<caf::replies_to<LeaseBuffer>::with<LeaseHandle>>;

Perturber spawn_perturber(const Keeper& keeper, const ExperimentHandle& experiment,
                          const Allotment& allotment);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::LeaseBuffer)
