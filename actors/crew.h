#pragma once

#include "actors/evaluator.h"
#include "actors/requests.h"
#include "results/store.h"

namespace jostle {

// The actors that work for one experiment on one device. Making it blocks until their graphs are
// recorded and the clean run is done.
class Crew {
 public:
  Crew(const Keeper& keeper, const ExperimentHandle& experiment, const Allotment& allotment,
       const StopFlag& stop);

  const std::vector<Owned<Evaluator>>& evaluators() const { return evaluators_; }
  const DeviceRecord& device() const { return device_; }
  const std::string& place() const { return place_; }

 private:
  Owned<Perturber> perturber_;
  Owned<Feeder> feeder_;
  std::vector<Owned<Evaluator>> evaluators_;
  DeviceRecord device_;
  std::string place_;
};

}  // namespace jostle
