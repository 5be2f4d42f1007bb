#include "study/settings.h"

#include <map>

#include "study/section.h"
#include "support/text.h"

namespace jostle {
namespace {

std::optional<uint64_t> memory_size(Section& run) {
  const Json* given = run.find("memory");
  if (given == nullptr || !given->is_string()) return run.integer("memory", 1, uint64_t{1} << 53);
  static const std::map<std::string, double> units{
      {"B", 1},        {"KB", 1e3},     {"MB", 1e6},     {"GB", 1e9},    {"TB", 1e12},
      {"KiB", 0x1p10}, {"MiB", 0x1p20}, {"GiB", 0x1p30}, {"TiB", 0x1p40}};
  std::istringstream text(given->get<std::string>());
  double amount = 0;
  std::string unit;
  text >> amount >> unit;
  if (!units.contains(unit) || !text.eof() || amount <= 0 || amount * units.at(unit) > 0x1p53) {
    run.expected("memory", R"(a size such as "8 GiB" or "500 MB")", *given);
  }
  return static_cast<uint64_t>(amount * units.at(unit));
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
