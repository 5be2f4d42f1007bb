#include "models/replay.h"

#include "cli/commands.h"
#include "data/safetensors.h"
#include "kernels/backend.h"
#include "results/store.h"
#include "support/errors.h"

namespace jostle::cli {

int replay(const ReplayOptions& options) {
  namespace fs = std::filesystem;
  const std::string folder = options.results.string();
  const RunRecord record = StoreReader(options.results).record();
  if (options.point >= record.points.size() || options.trial >= record.trials) {
    refuse(folder, " has points 0 to ", record.points.size() - 1, " and trials 0 to ",
           record.trials - 1, ", so there is no point ", options.point, ", trial ", options.trial,
           ".");
  }
  const fs::path model_path = options.model.empty() ? fs::path(record.model.path) : options.model;
  if (!fs::exists(model_path)) {
    refuse(model_path.string(), ": the model is not there. Say where it is with --model.");
  }
  for (const fs::path& input :
       {model_path, fs::path(record.data.path), options.results / "results.sqlite"}) {
    if (std::error_code absent; fs::equivalent(input, options.weights, absent)) {
      refuse(options.weights.string(), " is one of this run's own files. Write to another.");
    }
  }
  const Model model = load_model(model_path);
  if (model.hash != record.model.hash) {
    refuse(model_path.string(), " is not the model that ", folder,
           " was run on. Give that one with --model.");
  }
  const StateDict weights =
      replay_weights(model, study_of(record, folder), record.plan.precision, options.point,
                     options.trial, find_devices({options.device}, "--device").front());
  write_atomically(options.weights, [&](std::ostream& out) { write_safetensors(weights, out); });
  return kDone;
}

}  // namespace jostle::cli
