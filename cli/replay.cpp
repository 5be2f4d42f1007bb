#include "engine/replay.h"

#include "cli/commands.h"
#include "data/safetensors.h"
#include "kernels/backend.h"
#include "results/store.h"
#include "support/csv.h"
#include "support/errors.h"

namespace jostle::cli {
namespace {

namespace fs = std::filesystem;

void require_known_trial(const ReplayOptions& options, const RunRecord& record) {
  const uint32_t trials =
      record.points[std::min<size_t>(options.point, record.points.size() - 1)].trials;
  if (options.point >= record.points.size() || options.trial >= trials) {
    refuse(options.results.string(), " has points 0 to ", record.points.size() - 1,
           " and trials 0 to ", trials - 1, ", so there is no point ", options.point, ", trial ",
           options.trial, ".");
  }
}

void require_other_files(const ReplayOptions& options, std::vector<fs::path> inputs,
                         const Study& study) {
  for (const Perturbation& perturbation : study.perturbations) inputs.push_back(perturbation.file);
  for (const Protection& protection : study.protections)
    inputs.push_back(protection.calibration.value_or(""));
  inputs.insert(inputs.end(),
                {study.data, study.labels.value_or(""), options.results / "results.sqlite"});
  for (const fs::path& input : inputs) {
    for (const fs::path& output : {options.weights, options.faults, options.outputs}) {
      if (std::error_code absent; fs::equivalent(input, output, absent)) {
        refuse(output.string(), " is one of this run's own files. Write to another.");
      }
    }
  }
}

void write_faults(const Replay& replay, const ReplayOptions& options) {
  const auto on_weight_bits = [](const Perturbation& perturbation) {
    return perturbation.flips_bits && perturbation.subject == Subject::kWeights;
  };
  if (std::ranges::count_if(replay.study().perturbations, on_weight_bits) != 1) {
    refuse(
        "--faults needs a study with one bit_flip, stuck_at or cells on weights. Use --weights.");
  }
  const auto flips = replay.flips(options.point, options.trial);
  write_atomically(options.faults, [&](std::ostream& out) {
    out << "trial,tensor,index,bit\n";
    for (const auto& [tensor, index, bit] : flips)
      out << options.trial << ',' << csv_text(tensor) << ',' << index << ',' << bit << '\n';
  });
}

}  // namespace

int replay(const ReplayOptions& options) {
  const std::string folder = options.results.string();
  if (options.weights.empty() && options.faults.empty() && options.outputs.empty())
    refuse("say what to write, with --weights, --faults or --outputs.");
  const RunRecord record = StoreReader(options.results).record();
  require_known_trial(options, record);

  const fs::path model_path = options.model.empty() ? fs::path(record.model.path) : options.model;
  if (!fs::exists(model_path))
    refuse(model_path.string(), ": the model is not there. Say where it is with --model.");
  Study study = study_of(record, folder, /*needs_data=*/!options.outputs.empty());
  require_other_files(options, {model_path}, study);
  const Model model = load_model(model_path);
  if (model.hash != record.model.hash) {
    refuse(model_path.string(), " is not the model that ", folder,
           " was run on. Give that one with --model.");
  }

  const Replay replay(study, model, record.plan,
                      find_devices({options.device}, "--device").front());
  if (Json::parse(replay.study().identity) != record.identity) {
    refuse("a file that the study of ", folder, " names has changed since it ran. Restore it.");
  }
  if (!options.outputs.empty()) {
    study.model = model_path;
    study.run = {.devices = {options.device},
                 .precision = record.plan.precision,
                 .rewrites = record.plan.rewrites};
    write_trial_outputs(study, options.point, options.trial, options.outputs);
  }
  if (!options.faults.empty()) write_faults(replay, options);
  if (!options.weights.empty()) {
    const StateDict weights = replay.weights(options.point, options.trial);
    write_atomically(options.weights, [&](std::ostream& out) { write_safetensors(weights, out); });
  }
  return kDone;
}

}  // namespace jostle::cli
