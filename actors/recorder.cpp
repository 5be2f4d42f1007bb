#include "actors/recorder.h"

#include <caf/typed_event_based_actor.hpp>

#include "actors/requests.h"
#include "results/summary.h"
#include "support/errors.h"

namespace jostle {
namespace {

class RecorderActor final : public Recorder::base {
 public:
  RecorderActor(caf::actor_config& config, std::filesystem::path folder)
      : Recorder::base(config), folder_(std::move(folder)) {}

  behavior_type make_behavior() override {
    set_exit_handler([this](const caf::exit_msg& message) {
      store_.reset();  // before anyone who waits for this actor goes on
      quit(message.reason);
    });
    return {
        [this](OpenFolder) { return guarded([&] { return open(); }); },
        [this](const CatchUp& request) {
          return acknowledged([&] { catch_up(*request.schedule); });
        },
        [this](const BeginRun& request) {
          return acknowledged([&] {
            begin(request.record);
            for (const DeviceRecord& device : request.devices) add(device);
          });
        },
        [this](const DeviceRecord& device) { return acknowledged([&] { add(device); }); },
        [this](const AddRows& added) {
          return acknowledged(
              [&] { store().add_rows(added.rows, devices_.at(added.device), added.place); });
        },
        [this](const CloseFolder& request) { return guarded([&] { return close(request.run); }); },
    };
  }

 private:
  FolderContents open() {
    if (!StoreReader::exists_in(folder_)) return {};
    store_ = std::make_unique<StoreWriter>(folder_);
    return {store_->record(), store_->devices(), store_->span_count()};
  }

  void catch_up(Schedule& schedule) const {
    if (store_) store_->for_each_row([&](const TrialRow& row, size_t) { schedule.record(row); });
  }

  void begin(RunRecord record) {
    if (!store_) {
      store_ = std::make_unique<StoreWriter>(folder_, std::move(record));
      return;
    }
    // The rows that are there were made by the stored versions, and none is ever dropped.
    record.versions = store_->record().versions;
    for (size_t point = 0; point < record.points.size(); ++point) {
      const auto& stored = store_->record().points.at(point);
      if (stored.trials > record.points[point].trials) record.points[point] = stored;
    }
    store_->update_record(std::move(record));
  }

  // The job does not wait to hear that the run has begun.
  StoreWriter& store() const {
    if (!store_) fail(folder_.string(), ": the results could not be created.");
    return *store_;
  }

  void add(const DeviceRecord& device) { devices_[device.name] = store().add_device(device); }

  Summary close(const Json& run) {
    Summary summary{summarise(*store_)};
    summary.json["run"] = run;
    write_summary(summary.json, folder_);
    store_.reset();
    return summary;
  }

  std::filesystem::path folder_;
  std::unique_ptr<StoreWriter> store_;
  std::map<std::string, size_t> devices_;  // by name
};

}  // namespace

Recorder spawn_recorder(caf::actor_system& system, const std::filesystem::path& folder) {
  return system.spawn<RecorderActor, caf::detached>(folder);
}

}  // namespace jostle
