#include "actors/evaluator.h"

#include <caf/stateful_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/requests.h"

namespace jostle {
namespace {

// It is state, not a member, because CAF destroys state on the actor's own thread.
struct EvaluatorState {
  std::optional<Evaluation> evaluation;
};

Evaluator::behavior_type evaluator(Evaluator::stateful_pointer<EvaluatorState> self,
                                   const Perturber& perturber, const Feeder& feeder,
                                   const ExperimentHandle& experiment, const Allotment& allotment) {
  auto& evaluation = self->state.evaluation;
  return {
      [=, &evaluation](Prepare) {
        return guarded([&] {
          auto lease = ask<LeaseHandle>(perturber, LeaseBuffer{});
          evaluation.emplace(experiment, allotment, std::move(lease),
                             connect(feeder, *experiment, allotment));
          return Prepared{evaluation->obstacle()};
        });
      },
      [&evaluation](const RunBaselines& order) {
        return guarded([&] { return evaluation.value().run_baselines(*order.stop); });
      },
      [&evaluation](const RunTrials& order) {
        return guarded([&] {
          try {
            return evaluation.value().run(order.span, order.seed_key, *order.stop, order.inputs);
          } catch (...) {
            report_if_fatal();
            evaluation.reset();  // so that other evaluators do not wait for it at the feeder
            throw;
          }
        });
      },
  };
}

}  // namespace

Evaluator spawn_evaluator(const Perturber& perturber, const Feeder& feeder,
                          const ExperimentHandle& experiment, const Allotment& allotment) {
  return perturber.home_system().spawn<caf::detached>(evaluator, perturber, feeder, experiment,
                                                      allotment);
}

}  // namespace jostle
