#include "engine/budget.h"

#include "data/carousel.h"
#include "support/errors.h"

namespace jostle {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// A GPU needs large batches to be full; a CPU is fastest with activations near its caches.
constexpr uint64_t kGpuActivations = 2048 * kMiB;
constexpr uint64_t kCpuActivations = 64 * kMiB;

uint64_t budget_of(at::Device device, const RunSettings& settings) {
  const uint64_t free = backend_of(device).free_memory(device);
  return std::min(free - free / 10, settings.memory.value_or(UINT64_MAX));
}

uint64_t bytes_needed(const Experiment& experiment, const Allotment& allotment) {
  const Workload& workload = experiment.workload;
  const BatchLayout& layout = workload.layout;
  const bool recomputes = !allotment.keeps_clean_outputs;
  const Footprint& activations = workload.footprint;
  // Operators' own temporaries, the allocator's rounding, and the workspace of cuBLAS.
  const uint64_t slack =
      activations.peak / 2 + activations.largest + (allotment.device.is_cuda() ? 64 * kMiB : 0);
  const bool copies_batches = !allotment.data_resident || layout.batches() > 1;
  const uint64_t each_stream = experiment.weights.pooled_bytes + activations.peak + slack +
                               (copies_batches ? layout.bytes() : 0) +
                               (recomputes ? activations.largest : 0);
  const uint64_t data =
      layout.bytes() * (allotment.data_resident ? layout.batches() : Carousel::kSlots);
  const uint64_t rows = experiment.samples.count * experiment.scoring.rows_per_sample;
  const uint64_t clean = rows * sizeof(int32_t) + (recomputes ? experiment.weights.pooled_bytes
                                                              : experiment.clean_output_bytes());
  return experiment.model->pristine.nbytes() + experiment.weights.shared_bytes + data +
         layout.staging_bytes() + clean + allotment.streams * each_stream;
}

int preferred_streams(const Experiment& experiment, const Allotment& allotment) {
  constexpr int kToFillGpu = 16;
  constexpr int kBesideLargeKernels = 4;
  if (allotment.device.is_cpu()) return std::max(cpu_cores() / experiment.workload.plan.threads, 1);
  // Streamed data wants many trials in flight, to share each upload.
  const bool large = experiment.workload.footprint.peak > 256 * kMiB && allotment.data_resident;
  return large ? kBesideLargeKernels : kToFillGpu;
}

// The best way to spend the budget, or else the cheapest way there is.
Allotment allot(const Experiment& experiment, at::Device device, uint64_t budget) {
  const RunSettings& settings = experiment.study.run;
  const uint64_t trials = uint64_t{experiment.study.trials} * experiment.study.points();
  Allotment cheapest{.device = device, .bytes = UINT64_MAX};
  for (const bool keeps_clean_outputs : {true, false}) {
    for (const bool resident : {true, false}) {
      if (resident != settings.resident.value_or(resident)) continue;
      Allotment allotment{device, 1, resident, keeps_clean_outputs};
      const auto most = static_cast<int>(
          std::min(trials, settings.streams.value_or(preferred_streams(experiment, allotment))));
      for (allotment.streams = most; allotment.streams >= (settings.streams ? most : 1);
           --allotment.streams) {
        allotment.bytes = bytes_needed(experiment, allotment);
        if (allotment.bytes <= budget) return allotment;
        if (allotment.bytes < cheapest.bytes) cheapest = allotment;
      }
    }
  }
  return cheapest;
}

// The smallest batch that takes no more passes than `most` would, so that little is padding.
int64_t even_batch(const Samples& samples, int64_t most) {
  most = std::clamp(most, samples.batches.least, samples.batches.most);
  const int64_t passes = (samples.count + most - 1) / most;
  return std::max((samples.count + passes - 1) / passes, samples.batches.least);
}

void choose_batch_and_threads(const Experiment& experiment, Plan& plan, bool on_gpu) {
  const RunSettings& settings = experiment.study.run;
  const Samples& samples = experiment.samples;
  const Footprint probe = experiment.workload_for(plan).footprint;
  const uint64_t peak_per_sample = probe.peak / plan.batch + 1;
  const uint64_t traffic_per_trial = probe.traffic / plan.batch * samples.count;
  const auto roomy =
      static_cast<int64_t>((on_gpu ? kGpuActivations : kCpuActivations) / peak_per_sample);
  plan.batch = settings.batch
                   ? std::max(std::min(static_cast<int64_t>(*settings.batch), samples.count),
                              samples.batches.least)
                   : even_batch(samples, roomy);
  // Trials side by side use cores better than threads within one, but long trials should not crawl.
  constexpr int kMostThreads = 8;
  const bool long_trials = traffic_per_trial + experiment.model->pristine.nbytes() > 2048 * kMiB;
  plan.threads = static_cast<int>(
      settings.threads.value_or(long_trials ? std::min(cpu_cores(), kMostThreads) : 1));
}

}  // namespace

void fit_to_memory(Experiment& experiment, Plan plan, const std::vector<at::Device>& devices,
                   bool plan_is_fixed) {
  const RunSettings& settings = experiment.study.run;
  if (!plan_is_fixed) {
    choose_batch_and_threads(experiment, plan, std::ranges::any_of(devices, &at::Device::is_cuda));
  }
  while (true) {
    experiment.workload = experiment.workload_for(plan);
    experiment.weights = plan_weights(experiment.workload.graph, *experiment.model,
                                      experiment.study, experiment.selection, plan.precision);
    const int64_t halved = even_batch(experiment.samples, plan.batch / 2);
    const bool can_shrink = !plan_is_fixed && !settings.batch && halved < plan.batch;
    experiment.allotments.clear();
    for (const at::Device device : devices) {
      const uint64_t budget = budget_of(device, settings);
      const Allotment allotment = allot(experiment, device, budget);
      if (allotment.bytes <= budget) {
        experiment.allotments.push_back(allotment);
      } else if (!can_shrink) {
        refuse(experiment.study.source, ": this study needs ", bytes_text(allotment.bytes), " on ",
               device, " with ", counted(allotment.streams, "stream"), " and a batch of ",
               plan.batch, ", but only ", bytes_text(budget), " is free",
               budget == settings.memory ? " under run.memory" : "",
               ". Free or allow more memory, lower run.streams or run.batch, or use 16-bit "
               "precision.");
      }
    }
    if (experiment.allotments.size() == devices.size()) return;
    plan.batch = halved;
  }
}

}  // namespace jostle
