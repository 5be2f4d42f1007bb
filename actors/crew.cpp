#include "actors/crew.h"

#include "support/errors.h"
#include "support/log.h"

namespace jostle {

Crew::Crew(const Keeper& keeper, const ExperimentHandle& experiment, const Allotment& allotment,
           const StopFlag& stop)
    : perturber_(spawn_perturber(keeper, experiment, allotment)),
      feeder_(spawn_feeder(keeper.home_system(), experiment, allotment.device)),
      place_(allotment.device.str()) {
  const caf::scoped_actor asker(keeper.home_system(), /*hide=*/true);
  std::vector<std::function<Prepared()>> preparations;
  for (int i = 0; i < allotment.streams; ++i) {
    const auto& evaluator =
        evaluators_.emplace_back(spawn_evaluator(*perturber_, *feeder_, experiment, allotment));
    preparations.emplace_back([pending = asker->request(*evaluator, caf::infinite, Prepare{})] {
      return await<Prepared>(pending);
    });
  }
  std::optional<std::string> obstacle;
  for (const auto& preparation : preparations) {
    if (auto prepared = preparation(); prepared.obstacle) obstacle = std::move(prepared.obstacle);
  }
  if (obstacle) {
    log(allotment.device, ": no CUDA graph, because ", *obstacle,
        ". Operators are launched one by one.");
  }
  device_ = {backend_of(allotment.device).device_name(allotment.device),
             ask<Rows>(*evaluators_.front(), RunBaselines{stop})};
  if (device_.baselines.empty()) throw Stopped();
}

}  // namespace jostle
