#include "engine/budget.h"

#include <bit>
#include <mutex>

#include "data/carousel.h"
#include "models/lockstep.h"
#include "support/errors.h"

namespace jostle {
namespace {

constexpr uint64_t kMiB = 1 << 20;

// A GPU needs large batches to be full; a CPU is fastest with activations near its caches.
constexpr uint64_t kGpuActivations = 2048 * kMiB;
constexpr uint64_t kCpuActivations = 32 * kMiB;

// Operators' own temporaries and the allocator's rounding come on top of the activations.
uint64_t working_bytes(const Footprint& activations) {
  return activations.peak + activations.peak / 2 + activations.largest;
}

uint64_t bytes_of_each_stream(const Experiment& experiment, const Allotment& allotment) {
  constexpr uint64_t kLibraryWorkspace = 64 * kMiB;
  const Workload& workload = experiment.workload;
  uint64_t working = working_bytes(workload.footprint) +
                     (allotment.keeps_clean_outputs ? 0 : workload.footprint.largest);
  for (const auto& [protection, calibration] : workload.calibrations)
    working = std::max(working, working_bytes(footprint_of(calibration.graph())));
  for (const auto& survey : workload.weights.kernels.surveys) {
    if (survey.arguments != 0)
      working = std::max(
          working, survey.bytes * experiment.functions.at(survey.perturbation)->temporaries());
  }
  const bool copies_batches = !allotment.data_resident || workload.layout.batches() > 1;
  if (experiment.study.run.keeps_outputs)
    working += workload.graph.values[workload.graph.outputs[0]].bytes();
  if (experiment.study.run.takes_inputs)
    working += 2 * workload.layout.bytes() + workload.layout.staging_bytes();
  return workload.plan.lockstep * (workload.weights.kernels.pooled_bytes + working) +
         (copies_batches ? workload.layout.bytes() : 0) +
         workload.ledger.rows * workload.ledger.bytes_per_row(experiment.study) +
         (allotment.device.is_cuda() ? kLibraryWorkspace : 0);
}

uint64_t bytes_needed(const Experiment& experiment, const Allotment& allotment) {
  const Workload& workload = experiment.workload;
  const BatchLayout& layout = workload.layout;
  uint64_t data = layout.bytes() * (allotment.data_resident ? layout.batches() : Carousel::kSlots);
  for (const auto& [protection, calibration] : workload.calibrations)
    data += calibration.input_bytes();
  const uint64_t clean = experiment.scored_rows() * sizeof(int32_t) +
                         (allotment.keeps_clean_outputs
                              ? experiment.clean_output_bytes()
                              : workload.plan.lockstep * workload.weights.kernels.pooled_bytes);
  return experiment.model->pristine.nbytes() + workload.weights.kernels.shared_bytes +
         experiment.study.arena.bytes().size() + data + layout.staging_bytes() + clean +
         allotment.streams * bytes_of_each_stream(experiment, allotment);
}

// Kept activations get up to half of what is left over, and fewer cuts where that is little.
void add_cuts(const Experiment& experiment, Allotment& allotment, uint64_t budget) {
  const Workload& workload = experiment.workload;
  if (!workload.plan.rewrites || experiment.study.run.takes_inputs) return;
  const bool copies_batches = !allotment.data_resident || workload.layout.batches() > 1;
  const uint64_t copies = workload.plan.lockstep *
                          (workload.layout.batches() + (copies_batches ? allotment.streams : 0));
  CutChoice choice = choose_cuts(workload.graph, workload.disturbance.expected(),
                                 (budget - allotment.bytes) / 2 / copies);
  allotment.cuts = std::move(choice.cuts);
  allotment.bytes += choice.bytes * copies;
}

int preferred_streams(const Experiment& experiment, const Allotment& allotment) {
  constexpr int kToFillGpu = 16;
  constexpr int kBesideLargeKernels = 4;
  constexpr int kForPushedInputs = 3;
  if (experiment.study.run.takes_inputs) return kForPushedInputs;
  if (allotment.device.is_cpu()) return std::max(cpu_cores() / experiment.workload.plan.threads, 1);
  // Streamed data wants many trials in flight, to share each upload.
  const Workload& workload = experiment.workload;
  const bool large = (workload.footprint.peak > 256 * kMiB || workload.plan.lockstep > 1 ||
                      workload.weights.kernels.pooled_bytes > 1024 * kMiB) &&
                     allotment.data_resident;
  return large ? kBesideLargeKernels : kToFillGpu;
}

// The best way to spend the budget, or else the cheapest way there is.
Allotment allot(const Experiment& experiment, at::Device device, uint64_t budget) {
  const RunSettings& settings = experiment.study.run;
  const uint64_t trials =
      settings.takes_inputs
          ? UINT64_MAX
          : (experiment.study.total_trials() - 1) / experiment.workload.plan.lockstep + 1;
  // The host holds the data already, and a second copy of much costs more than it saves.
  const BatchLayout& layout = experiment.workload.layout;
  const bool worth_a_copy = device.is_cuda() ||
                            std::cmp_less_equal(layout.batches(), Carousel::kSlots) ||
                            layout.bytes() * layout.batches() <= 256 * kMiB;
  Allotment cheapest{.device = device, .bytes = UINT64_MAX};
  for (const bool keeps_clean_outputs : {true, false}) {
    for (const bool resident : {true, false}) {
      if (resident != settings.resident.value_or(resident && worth_a_copy)) continue;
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
  const int64_t passes = ceil_div(samples.count, most);
  return std::max(ceil_div(samples.count, passes), samples.batches.least);
}

void choose_batch_and_threads(const Experiment& experiment, Plan& plan, bool on_gpu) {
  const RunSettings& settings = experiment.study.run;
  const Samples& samples = experiment.samples;
  const Graph graph = compile(*experiment.model, experiment.compile_options(plan));
  const Footprint probe = footprint_of(graph);
  uint64_t inputs = 0;
  for (const ValueId input : graph.inputs) inputs += graph.values[input].bytes();
  const uint64_t peak_per_sample = std::max(probe.peak, inputs) / plan.batch + 1;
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

int choose_lockstep(const Experiment& experiment, const Plan& plan,
                    const std::vector<at::Device>& devices) {
  const Workload alone = Workload::of(experiment, plan);
  const bool possible =
      alone.taps.empty() && alone.calibrations.empty() && tolerates_lockstep(alone.graph);
  const auto asked = experiment.study.run.lockstep;
  if (asked > 1U && !possible) {
    refuse(experiment.study.source,
           ": run.lockstep cannot be used with activation faults, range limits, ",
           "recalibration, or a model that writes in place or has sizes that depend on the data. "
           "Remove it.");
  }
  if (asked) return static_cast<int>(*asked);

  const Study& study = experiment.study;
  const bool pays =
      possible && plan.rewrites && std::ranges::any_of(study.points, &SweepPoint::random) &&
      std::ranges::all_of(
          devices, [](at::Device device) { return backend_of(device).convolves_stacks(device); });
  // A group starts at the earliest fault of any of its trials, which wastes the kept activations.
  const bool starts_late = study.recorded_fault() && alone.footprint.peak > 16 * kMiB;
  if (!pays || starts_late) return 1;
  constexpr uint64_t kLargestGroup = 32;
  const uint64_t to_fill = 640 * kMiB / (alone.footprint.peak + 1);
  const uint64_t group =
      std::min({kLargestGroup, to_fill, 2048 * kMiB / (alone.weights.kernels.pooled_bytes + 1)});
  // A group reads the pristine weights once, which counts for more where they outweigh the
  // activations.
  const uint64_t least = alone.weights.kernels.pooled_bytes > alone.footprint.peak ? 4 : 8;
  return to_fill < least || group < 2 ? 1 : static_cast<int>(std::bit_floor(group));
}

}  // namespace

uint64_t budget_of(at::Device device, std::optional<uint64_t> limit) {
  static std::mutex mutex;
  static std::map<std::string, uint64_t> free_at_first;
  const std::scoped_lock lock(mutex);
  uint64_t& free = free_at_first[device.str()];
  if (free == 0) free = backend_of(device).free_memory(device);
  return std::min(free - free / 10, limit.value_or(UINT64_MAX));
}

void fit_to_memory(Experiment& experiment, Plan plan, const std::vector<at::Device>& devices,
                   bool plan_is_fixed) {
  const RunSettings& settings = experiment.study.run;
  if (!plan_is_fixed) {
    choose_batch_and_threads(experiment, plan, std::ranges::any_of(devices, &at::Device::is_cuda));
    plan.lockstep = choose_lockstep(experiment, plan, devices);
  }
  while (true) {
    experiment.workload = Workload::of(experiment, plan);
    const int64_t halved = even_batch(experiment.samples, plan.batch / 2);
    const bool can_unstack = !settings.lockstep && plan.lockstep > 1;
    const bool can_shrink =
        !plan_is_fixed && (can_unstack || (!settings.batch && halved < plan.batch));
    experiment.allotments.clear();
    for (const at::Device device : devices) {
      const uint64_t budget = budget_of(device, settings.memory);
      Allotment allotment = allot(experiment, device, budget);
      if (allotment.bytes <= budget) {
        add_cuts(experiment, allotment, budget);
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
    if (can_unstack) {
      plan.lockstep /= 2;
    } else {
      plan.batch = halved;
    }
  }
}

}  // namespace jostle
