#include "study/settings.h"

#include <map>

#include "study/section.h"
#include "support/text.h"

namespace jostle {
namespace {

std::optional<uint64_t> memory_size(Section& run) {
  const Json* given = run.find("memory");
  if (given == nullptr || !given->is_string()) return run.integer("memory", 1, uint64_t{1} << 53);
  const auto bytes = parse_bytes(*given);
  if (!bytes) run.expected("memory", R"(a size such as "8 GiB" or "500 MB")", *given);
  return bytes;
}

}  // namespace

const std::vector<std::string>& precision_names() {
  static const std::vector<std::string> names{"auto", "fp32", "tf32", "fp16", "bf16"};
  return names;
}

RunSettings RunSettings::parse(Section& run) {
  RunSettings settings;
  if (const auto devices = run.texts("devices")) {
    if (devices->empty()) run.reject("devices", "is empty. Name a device, or remove the key.");
    settings.devices = *devices;
  }
  settings.precision = static_cast<Precision>(run.choice("precision", precision_names()));
  settings.rewrites = run.flag("rewrites", true);
  settings.batch = run.integer("batch", 1, INT32_MAX);
  settings.streams = run.integer("streams", 1, 256);
  settings.threads = run.integer("threads", 1, 1024);
  settings.lockstep = run.integer("lockstep", 1, 256);
  settings.memory = memory_size(run);
  if (run.find("resident") != nullptr) settings.resident = run.flag("resident", true);
  run.finish();
  return settings;
}

std::string RunSettings::meaning() const {
  return json_text({devices, precision, rewrites, batch.value_or(0), streams.value_or(0),
                    threads.value_or(0), lockstep.value_or(0), memory.value_or(0),
                    resident.has_value(), resident.value_or(false), keeps_outputs, takes_inputs});
}

ScoreSettings ScoreSettings::parse(Section& score) {
  ScoreSettings settings;
  if (score.find("task") != nullptr) {
    settings.task = static_cast<Task>(
        score.choice("task", {"classification", "next_token", "multiple_choice", "regression"}));
  }
  if (const Json* index = score.find("ignore_index")) {
    if (!index->is_number_integer()) score.expected("ignore_index", "a whole number", *index);
    settings.ignore_index = index->get<int64_t>();
  }
  settings.compare_outputs = score.flag("compare_outputs", true);
  settings.per_class = score.flag("per_class", false);
  score.finish();
  return settings;
}

}  // namespace jostle
