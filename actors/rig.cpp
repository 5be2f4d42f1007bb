#include "actors/rig.h"

#include <bit>

namespace jostle {

namespace {

std::string rig_key(const Study& bound, const Model& model, const Samples& samples) {
  Json meaning = Json::parse(bound.identity);
  meaning.erase("seed");
  // A rig has no more streams than its first job can use.
  constexpr uint64_t kEnoughForAllStreams = 1024;
  const uint64_t size = std::bit_ceil(std::min(bound.total_trials(), kEnoughForAllStreams));
  return json_text({meaning, bound.run.meaning(), bound.output.value_or(""), model.stamp,
                    samples.hash, stamp_of(bound.data), stamp_of(bound.labels.value_or("")), size});
}

}  // namespace

RigHandle Rig::find(const Keeper& keeper, const Study& bound, const ModelHandle& model,
                    const Samples& samples, const std::optional<RunRecord>& resumed,
                    const std::string& folder) {
  const auto planned = [&](const std::string& key) {
    auto rig = ask<RigHandle>(keeper, FindRig{key});
    const std::scoped_lock lock(rig->mutex_);
    if (!rig->experiment_)
      rig->experiment_ = std::make_shared<const Experiment>(
          plan_experiment(bound, model, samples, resumed, folder));
    return rig;
  };
  const std::string key = rig_key(bound, *model, samples);
  RigHandle rig = planned(key);
  if (!resumed || rig->experiment().workload.plan == resumed->plan) return rig;
  return planned(key + json_text(to_json(*resumed).at("plan")));
}

const std::list<Crew>& Rig::crews(const Keeper& keeper, const StopFlag& stop) {
  const std::scoped_lock lock(mutex_);
  if (!crews_.empty()) return crews_;
  ask<caf::ok_atom>(keeper, ReserveRoom{this, experiment_});
  std::list<Crew> assembled;
  for (const Allotment& allotment : experiment_->allotments)
    assembled.emplace_back(keeper, experiment_, allotment, stop);
  return crews_ = std::move(assembled);
}

Samples load_samples(const Keeper& keeper, const Study& study, const Model& model) {
  return load_samples(study, model, [&](const std::filesystem::path& path) {
    return ask<ArrayFile>(keeper, LoadArrays{path});
  });
}

}  // namespace jostle
