#pragma once

#include "engine/experiment.h"

namespace jostle {

// What this process may use on the device: nine tenths of what was free when it first asked.
uint64_t budget_of(at::Device device, std::optional<uint64_t> limit);

// Sets the experiment's workload, weight program and allotments. Unless the plan is fixed, this
// chooses its batch size and threads. They never depend on the number of trials or streams, and on
// free memory only when that is short, so separate runs of a study normally score alike.
void fit_to_memory(Experiment& experiment, Plan plan, const std::vector<at::Device>& devices,
                   bool plan_is_fixed);

}  // namespace jostle
