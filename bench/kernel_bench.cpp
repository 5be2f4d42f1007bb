// Times the perturbation kernels alone, for each study given, against a copy of as many bytes.
#include <chrono>
#include <deque>
#include <iomanip>
#include <iostream>

#include "engine/device_share.h"
#include "kernels/memory.h"
#include "support/log.h"

namespace jostle {
namespace {

// The median of several timings of a recording that holds `work` many times over.
double seconds_for(Stream& stream, int repeats, const std::function<void(int)>& work) {
  const Recording recording = stream.record(
      [&] {
        for (int repeat = 0; repeat < repeats; ++repeat) work(repeat);
      },
      false);
  std::array<double, 5> timings{};
  for (double& timing : timings) {
    stream.finish();
    const auto start = std::chrono::steady_clock::now();
    recording.replay();
    stream.finish();
    timing = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
  std::ranges::sort(timings);
  return timings[timings.size() / 2] / repeats;
}

std::vector<std::string> time_study(const std::filesystem::path& path) {
  const Study study = load_study(path);
  const auto model = std::make_shared<const Model>(load_model(study.model));
  const Experiment experiment = plan_experiment(study, model, load_samples(study, *model), {}, "");
  const at::Device device = experiment.allotments[0].device;
  const auto stream = backend_of(device).open_stream(device, {cpu_cores()});
  const DeviceShare share(experiment, experiment.allotments[0], model->pristine.to(device));
  const int group = experiment.workload.plan.lockstep;
  const int repeats = device.is_cpu() ? 8 : 96;

  // Several targets in turn, so that writes reach memory rather than stay in the cache.
  constexpr int kTargets = 4;
  const uint64_t weights = experiment.selection.weight_count(*model);
  const uint64_t moved = weights * (c10::elementSize(model->native_dtype()) +
                                    c10::elementSize(dtype_of(experiment.workload.plan.precision)));
  const at::Tensor source = zeroed_bytes(moved / 2, device).fill_(37);
  std::vector<WeightBuffer> buffers;
  std::vector<at::Tensor> copies;
  for (int i = 0; i < kTargets; ++i) {
    buffers.emplace_back(share.weights, group);
    copies.push_back(empty_bytes(moved / 2, device));
  }
  std::deque<Ledger> ledgers;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    ledgers.emplace_back(experiment.study, experiment.workload.ledger, device)
        .begin({.trial = static_cast<uint32_t>(repeat * group)}, group);
  }

  const double kernel =
      seconds_for(*stream, repeats,
                  [&](int repeat) { buffers[repeat % kTargets].write(ledgers[repeat].tables()); }) /
      group;
  const double copy =
      seconds_for(*stream, repeats, [&](int repeat) { copies[repeat % kTargets].copy_(source); });
  const auto rounded = [](double value) { return concat(std::fixed, std::setprecision(1), value); };
  return {path.stem().string(), count_text(weights), rounded(kernel * 1e6), rounded(copy * 1e6),
          rounded(100 * copy / kernel) + "%"};
}

}  // namespace
}  // namespace jostle

int main(int argc, char** argv) try {
  jostle::silence_log();
  std::vector<std::vector<std::string>> table{
      {"study", "weights", "kernel us", "copy us", "of copy bandwidth"}};
  for (const char* path : std::span(argv + 1, argc - 1)) table.push_back(jostle::time_study(path));
  std::cout << jostle::aligned_table(table, 1);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
