// The manager answers every request, whichever way it came, and runs the jobs.
#pragma once

#include "actors/job.h"
#include "service/journal.h"
#include "service/settings.h"

namespace jostle {

struct ManagerTick {};
// Is answered once every job has paused, with its trials stored.
struct ShutDown {};
struct TakeCensus {};

struct Census {
  std::map<std::string, uint64_t> jobs;  // by state
  uint64_t trials = 0;                   // since the process began
  size_t workers = 0;
};

using Manager = api::Service::extend<caf::reacts_to<Progress>, caf::reacts_to<ManagerTick>,
                                     caf::replies_to<ShutDown>::with<bool>,
                                     caf::replies_to<TakeCensus>::with<Census>>;

// The journal and the settings must outlive it.
Manager spawn_manager(const Keeper& keeper, const Journal& journal,
                      const ServiceSettings& settings);

}  // namespace jostle

CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::ManagerTick)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::ShutDown)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::TakeCensus)
CAF_ALLOW_UNSAFE_MESSAGE_TYPE(jostle::Census)
