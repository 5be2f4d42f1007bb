#include "actors/run.h"

#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>

#include "actors/job.h"
#include "actors/requests.h"

namespace jostle {

JobOutcome run_job(JobOrder order, const std::function<void(const Progress&)>& on_progress) {
  caf::actor_system_config config;
  // The actors that work have threads of their own, and idle CAF workers poll.
  config.set("scheduler.max-threads", 1);
  config.set("scheduler.policy", caf::atom("sharing"));
  caf::actor_system system(config);
  const Owned listener(system.spawn([&]() -> caf::behavior {
    return {[&](const Progress& progress) { on_progress(progress); }};
  }));
  const Owned keeper(spawn_keeper(system));
  const Owned job(spawn_job(*keeper, std::move(order), *listener));
  return ask<JobOutcome>(*job, StartJob{});
}

}  // namespace jostle
