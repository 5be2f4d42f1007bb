#include "actors/run.h"

#include <caf/actor_system_config.hpp>
#include <caf/event_based_actor.hpp>

#include "actors/inference.h"
#include "actors/job.h"
#include "actors/requests.h"
#include "data/safetensors.h"

namespace jostle {

JobOutcome run_job(JobOrder order, const std::function<void(const Progress&)>& on_progress) {
  QuietConfig config;
  caf::actor_system system(config);
  const Owned listener(system.spawn(
      [](const std::function<void(const Progress&)>& handler) -> caf::behavior {
        return {[handler](const Progress& progress) { handler(progress); }};
      },
      on_progress));
  const Owned keeper(spawn_keeper(system));
  const Owned job(spawn_job(*keeper, std::move(order), *listener));
  return ask<JobOutcome>(*job, StartJob{});
}

void write_trial_outputs(const Study& study, uint32_t point, uint32_t trial,
                         const std::filesystem::path& path) {
  QuietConfig config;
  caf::actor_system system(config);
  const Owned keeper(spawn_keeper(system));
  const auto model = ask<ModelHandle>(*keeper, LoadModel{study.model});
  const Samples samples = load_samples(study, *model);
  const at::Tensor outputs = infer(*keeper, study, model, samples, point, trial);
  write_atomically(path,
                   [&](std::ostream& out) { write_safetensors({{"outputs", outputs}}, out); });
}

}  // namespace jostle
