// A job takes one study from its files to its stored results.
#pragma once

#include "actors/keeper.h"
#include "actors/remote.h"
#include "actors/run.h"

namespace jostle {

struct StartJob {};
struct JobTick {};

// It is asked to help once the job has run for a moment.
struct AddWorker {
  caf::actor worker;
  std::string name;
};

using Job = caf::typed_actor<caf::replies_to<StartJob>::with<JobOutcome>, caf::reacts_to<AddWorker>,
                             caf::reacts_to<JobTick>,
                             caf::replies_to<ReadAtom, std::string, uint64_t>::with<std::string>>;

// `listener` is sent a Progress now and then.
Job spawn_job(const Keeper& keeper, JobOrder order, caf::actor listener);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::StartJob)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::JobTick)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::AddWorker)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::JobOutcome)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Progress)
