#include "study/study.h"

#include "study/perturbation_tables.h"
#include "support/files.h"
#include "support/text.h"

namespace jostle {
namespace {

void check_search(Section& top, const Study& study) {
  if (!study.goals.search) return;
  std::vector<std::string> keys;
  for (size_t axis = 0; axis < study.sweep.axes().size(); ++axis) {
    if (std::holds_alternative<double>(study.sweep.value_at(0, axis)))
      keys.push_back(study.sweep.column_name(axis));
  }
  if (keys.empty())
    top.table("search").reject("key", "must be a swept number. Give it a list or a range.");
  top.table("search").to_choice("key", study.goals.search->key, keys);
}

}  // namespace

const std::vector<std::string>& role_names() {
  static const std::vector<std::string> names{"conv", "linear", "embedding",
                                              "norm", "bias",   "other"};
  return names;
}

uint64_t Study::seed_key() const { return stable_hash("seed", seed); }

uint64_t Study::total_trials() const {
  uint64_t total = 0;
  for (const SweepPoint& point : points) total += point.trials;
  return total;
}

std::optional<uint32_t> Study::recorded_fault() const {
  if (std::ranges::count_if(perturbations, &Perturbation::flips_bits) != 1) return std::nullopt;
  const auto found = std::ranges::find_if(perturbations, &Perturbation::flips_bits);
  return found->single_fault ? std::optional<uint32_t>(found - perturbations.begin())
                             : std::nullopt;
}

Study parse_study(const Json& document, const Places& places, const std::string& source,
                  Resources* resources) {
  Section top(document, source, "");
  Section model = top.table("model");
  Section data = top.table("data");
  Section run = top.table("run");
  Section score = top.table("score");
  for (const char* read_later : {"sweep", "perturb", "protect"}) top.find(read_later);

  Study study;
  study.source = source;
  study.places = {std::filesystem::absolute(places.folder.empty() ? "." : places.folder),
                  places.root};
  study.seed = top.integer("seed", 0, UINT64_MAX).value_or(0);
  study.asked_trials = top.integer("trials", 1, INT32_MAX);
  study.goals = Goals::parse(top);
  top.finish();

  study.model = model.path("path", study.places);
  if (const Json* output = model.find("output")) {
    study.output = output->is_number_integer() ? json_text(*output) : model.text("output");
  }
  model.finish();
  study.data = data.path("path", study.places);
  if (ImageSettings::apply_to(study.data)) {
    study.images = ImageSettings::parse(data, study.places);
  } else if (data.contains("preset") || data.contains("mean")) {
    data.reject("path", concat("is ", study.data.string(),
                               ", which is no folder or CSV of images. Check the path."));
  } else if (data.find("labels") != nullptr) {
    study.labels = data.path("labels", study.places);
  }
  data.finish();
  study.run = RunSettings::parse(run);
  study.score = ScoreSettings::parse(score);

  Json identity{{"seed", study.seed},
                {"score",
                 {{"task", study.task()},
                  {"ignore_index", study.score.ignore_index},
                  {"compare_outputs", study.score.compare_outputs},
                  {"per_class", study.score.per_class}}}};
  identity.update(read_perturbation_tables(top, study, resources));
  check_search(top, study);
  study.identity = json_text(identity);
  study.document = json_text(document);
  return study;
}

Study load_study(const std::filesystem::path& path) {
  return parse_study(read_document(path), {path.parent_path()}, path.string());
}

}  // namespace jostle
