#include "actors/keeper.h"

#include <caf/typed_event_based_actor.hpp>
#include <list>
#include <set>

#include "actors/rig.h"
#include "engine/budget.h"

namespace jostle {

namespace {

// The latest few files that were read.
template <class Content>
class RecentFiles {
 public:
  template <class Read>
  Content get(const std::filesystem::path& path, Read read) {
    constexpr size_t kMost = 4;
    const std::string stamp = stamp_of(path);
    const auto found = std::ranges::find(files_, stamp, &File::first);
    if (found != files_.end()) {
      files_.splice(files_.begin(), files_, found);
    } else {
      files_.emplace_front(stamp, read(path));
      if (files_.size() > kMost) files_.pop_back();
    }
    return files_.front().second;
  }

 private:
  using File = std::pair<std::string, Content>;
  std::list<File> files_;
};

class Store {
 public:
  std::optional<uint64_t> memory;

  ModelHandle load(const std::filesystem::path& path) {
    const std::string stamp = stamp_of(path);
    for (const KeptRig& kept : rigs_) {
      if (kept.reserved && kept.reserved->model->stamp == stamp) return kept.reserved->model;
    }
    return models_.get(
        path, [](const auto& file) { return std::make_shared<const Model>(load_model(file)); });
  }

  ArrayFile load_arrays(const std::filesystem::path& path) {
    return arrays_.get(path, read_arrays);
  }

  PristineCopy place(const PlaceModel& request) {
    at::Tensor& copy = copies_[{request.model->hash, request.device.str()}];
    if (!copy.defined()) copy = request.model->pristine.to(request.device);
    return {copy};
  }

  RigHandle find(const std::string& key) {
    // Each has threads, streams and graphs.
    constexpr ptrdiff_t kMostIdle = 8;
    auto found = std::ranges::find_if(
        rigs_, [&](const KeptRig& kept) { return kept.key == key && !kept.rig->is_broken(); });
    if (found == rigs_.end()) found = rigs_.insert(rigs_.end(), {key, std::make_shared<Rig>()});
    rigs_.splice(rigs_.end(), rigs_, found);
    RigHandle rig = found->rig;
    while (std::ranges::count_if(rigs_, &KeptRig::is_idle) > kMostIdle) evict_one();
    return rig;
  }

  void reserve(const ReserveRoom& request) {
    KeptRig& asker =
        *std::ranges::find(rigs_, request.rig, [](const KeptRig& kept) { return kept.rig.get(); });
    asker.reserved = request.experiment;
    for (const Allotment& allotment : request.experiment->allotments) {
      while (holdings().reserved_bytes[allotment.device.str()] >
             budget_of(allotment.device, memory)) {
        if (evict_one()) continue;
        asker.reserved.reset();
        refuse_as(Refusal::kBusy, "other jobs hold the memory that this needs on ",
                  allotment.device, ". Try again later.");
      }
    }
  }

  Holdings holdings() const {
    std::set<std::string> models;
    std::set<std::pair<std::string, std::string>> copies;
    std::map<std::string, uint64_t> bytes;
    for (const KeptRig& kept : rigs_) {
      if (!kept.reserved) continue;
      const Model& model = *kept.reserved->model;
      models.insert(model.hash);
      for (const Allotment& allotment : kept.reserved->allotments) {
        const std::string device = allotment.device.str();
        bytes[device] += allotment.bytes -
                         (copies.emplace(model.hash, device).second ? 0 : model.pristine.nbytes());
      }
    }
    return {models.size(), bytes};
  }

 private:
  struct KeptRig {
    std::string key;
    RigHandle rig;
    ExperimentHandle reserved;

    bool is_idle() const { return rig.use_count() == 1; }
  };

  bool evict_one() {
    const auto oldest = std::ranges::find_if(rigs_, &KeptRig::is_idle);
    if (oldest == rigs_.end()) return false;
    rigs_.erase(oldest);
    std::erase_if(copies_, [&](const auto& copy) {
      return std::ranges::none_of(rigs_, [&](const KeptRig& kept) {
        return kept.reserved && kept.reserved->model->hash == copy.first.first;
      });
    });
    return true;
  }

  RecentFiles<ModelHandle> models_;
  RecentFiles<ArrayFile> arrays_;
  std::map<std::pair<std::string, std::string>, at::Tensor> copies_;  // by hash and device
  std::list<KeptRig> rigs_;                                           // least recently used first
};

struct KeeperState {
  std::optional<Store> store{std::in_place};
};

Keeper::behavior_type keeper(Keeper::stateful_pointer<KeeperState> self,
                             std::optional<uint64_t> memory) {
  Store& store = *self->state.store;
  store.memory = memory;
  self->set_exit_handler([self](const caf::exit_msg& message) {
    self->state.store.reset();  // before anyone who waits for this actor goes on
    self->quit(message.reason);
  });
  return {
      [&store](const LoadModel& request) {
        return guarded([&] { return store.load(request.path); });
      },
      [&store](const LoadArrays& request) {
        return guarded([&] { return store.load_arrays(request.path); });
      },
      [&store](const PlaceModel& request) { return guarded([&] { return store.place(request); }); },
      [&store](const FindRig& request) { return store.find(request.key); },
      [&store](const ReserveRoom& request) {
        return acknowledged([&] { store.reserve(request); });
      },
      [&store](CountHoldings) { return store.holdings(); },
  };
}

}  // namespace

Keeper spawn_keeper(caf::actor_system& system, std::optional<uint64_t> memory) {
  return system.spawn<caf::detached>(keeper, memory);
}

}  // namespace jostle
