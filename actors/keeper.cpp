#include "actors/keeper.h"

#include <caf/stateful_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/requests.h"

namespace jostle {
namespace {

struct KeptModel {
  ModelHandle model;
  std::map<std::string, at::Tensor> copies;  // by device
};

struct KeeperState {
  std::map<std::string, KeptModel> models;  // by hash

  ModelHandle load(const std::filesystem::path& path) {
    auto model = std::make_shared<const Model>(load_model(path));
    return models.try_emplace(model->hash, KeptModel{model, {}}).first->second.model;
  }

  PristineCopy place(const PlaceModel& request) {
    at::Tensor& copy = models.at(request.model->hash).copies[request.device.str()];
    if (!copy.defined()) copy = request.model->pristine.to(request.device);
    return {copy};
  }
};

Keeper::behavior_type keeper(Keeper::stateful_pointer<KeeperState> self) {
  return {
      [self](const LoadModel& request) {
        return guarded([&] { return self->state.load(request.path); });
      },
      [self](const PlaceModel& request) {
        return guarded([&] { return self->state.place(request); });
      },
  };
}

}  // namespace

Keeper spawn_keeper(caf::actor_system& system) { return system.spawn<caf::detached>(keeper); }

}  // namespace jostle
