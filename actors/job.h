// A job takes one study from its files to its stored results.
#pragma once

#include <caf/actor.hpp>
#include <chrono>

#include "actors/keeper.h"
#include "actors/run.h"

namespace jostle {

struct StartJob {};

using Job = caf::typed_actor<caf::replies_to<StartJob>::with<JobOutcome>>;

// `listener` is sent a Progress now and then.
Job spawn_job(const Keeper& keeper, JobOrder order, caf::actor listener);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::StartJob)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::JobOutcome)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Progress)
