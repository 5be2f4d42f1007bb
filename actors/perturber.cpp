#include "actors/perturber.h"

#include <caf/typed_event_based_actor.hpp>

#include "actors/requests.h"
#include "support/errors.h"

namespace jostle {
namespace {

class PerturberActor final : public Perturber::base {
 public:
  PerturberActor(caf::actor_config& config, Keeper keeper, ExperimentHandle experiment,
                 const Allotment& allotment)
      : Perturber::base(config),
        keeper_(std::move(keeper)),
        experiment_(std::move(experiment)),
        allotment_(allotment) {}

  behavior_type make_behavior() override {
    return {[this](LeaseBuffer) { return guarded([&] { return lease(); }); }};
  }

 private:
  LeaseHandle lease() {
    std::erase_if(leases_, [](const auto& lease) { return lease.expired(); });
    if (std::ssize(leases_) == allotment_.streams) fail("every buffer of the pool is leased");
    const at::Device device = allotment_.device;
    const auto stream = backend_of(device).open_stream(device, {.threads = cpu_cores()});
    if (!share_) {
      share_ = std::make_shared<DeviceShare>(
          *experiment_, allotment_,
          ask<PristineCopy>(keeper_, PlaceModel{experiment_->model, device}).bytes);
    }
    auto lease = std::make_shared<const Lease>(
        Lease{{share_->weights, experiment_->workload.plan.lockstep}, share_});
    stream->finish();
    leases_.emplace_back(lease);
    return lease;
  }

  Keeper keeper_;
  ExperimentHandle experiment_;
  Allotment allotment_;
  std::shared_ptr<DeviceShare> share_;
  std::vector<std::weak_ptr<const Lease>> leases_;
};

}  // namespace

Perturber spawn_perturber(const Keeper& keeper, const ExperimentHandle& experiment,
                          const Allotment& allotment) {
  return keeper.home_system().spawn<PerturberActor, caf::detached>(keeper, experiment, allotment);
}

}  // namespace jostle
