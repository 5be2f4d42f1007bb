#include "study/study.h"

#include <algorithm>

#include "study/point_fields.h"
#include "support/files.h"
#include "support/text.h"

namespace jostle {
namespace {

constexpr size_t kMostPerturbations = 64;
constexpr uint32_t kDefaultTrials = 100;

Selector read_selector(Section& section, Json& meaning) {
  const auto sorted_texts = [&](const std::string& key) {
    auto texts = section.texts(key).value_or(std::vector<std::string>{});
    if (texts.empty() && key != "exclude" && section.find(key) != nullptr) {
      section.reject(key, "is empty, so nothing would be disturbed. Fill it or remove it.");
    }
    std::ranges::sort(texts);
    return texts;
  };
  Selector selector{{}, sorted_texts("targets"), sorted_texts("exclude")};
  auto roles = sorted_texts("roles");
  if (roles.empty() && selector.targets.empty()) roles = {"conv", "linear"};
  for (const auto& role : roles) {
    selector.roles.push_back(static_cast<Role>(section.to_choice("roles", role, role_names())));
  }
  meaning["roles"] = roles;
  meaning["targets"] = selector.targets;
  meaning["exclude"] = selector.exclude;
  return selector;
}

// Returns the perturbations' part of the study's identity.
Json read_perturbations(std::vector<Section>& sections, Study& study) {
  Json meanings = Json::array();
  for (Section& section : sections) {
    const std::string kind = section.text("kind");
    Json meaning{{"kind", kind}};
    study.perturbations.push_back({section.name(), kind, read_selector(section, meaning)});
    PointFields fields(section, study.sweep, 0, study.arena, meaning);
    study.stages.push_back(
        Stage::parse(section.to_choice("kind", kind, Stage::kind_names()), fields));
    section.finish();
    meanings.push_back(meaning);
  }
  for (uint32_t point = 1; point < study.points(); ++point) {
    for (size_t i = 0; i < sections.size(); ++i) {
      Json known_already;
      PointFields fields(sections[i], study.sweep, point, study.arena, known_already);
      study.stages.push_back(Stage::parse(study.stages[i].kind(), fields));
    }
  }
  return meanings;
}

}  // namespace

const std::vector<std::string>& role_names() {
  static const std::vector<std::string> names{"conv", "linear", "embedding",
                                              "norm", "bias",   "other"};
  return names;
}

uint64_t Study::seed_key() const { return stable_hash("seed", seed); }

Study parse_study(const Json& document, const std::filesystem::path& folder,
                  const std::string& source) {
  Section top(document, source, "");
  Section model = top.table("model");
  Section data = top.table("data");
  Section run = top.table("run");
  Section score = top.table("score");
  auto perturbations = top.tables("perturb");
  if (perturbations.size() > kMostPerturbations) {
    top.reject("perturb", concat("has more than ", kMostPerturbations, " tables. Use fewer."));
  }

  Study study;
  study.source = source;
  study.folder = std::filesystem::absolute(folder.empty() ? "." : folder);
  study.seed = top.integer("seed", 0, UINT64_MAX).value_or(0);
  study.trials = static_cast<uint32_t>(
      top.integer("trials", 1, INT32_MAX).value_or(perturbations.empty() ? 1 : kDefaultTrials));
  top.finish();

  const auto path_in = [&](Section& section, const std::string& key) {
    return std::filesystem::weakly_canonical(study.folder / section.text(key));
  };
  study.model = path_in(model, "path");
  if (const Json* output = model.find("output")) {
    study.output = output->is_number_integer() ? json_text(*output) : model.text("output");
  }
  model.finish();
  study.data = path_in(data, "path");
  if (data.find("labels") != nullptr) study.labels = path_in(data, "labels");
  data.finish();
  study.run = RunSettings::parse(run);

  study.score = ScoreSettings::parse(score);

  study.identity = json_text({{"seed", study.seed},
                              {"perturb", read_perturbations(perturbations, study)},
                              {"score",
                               {{"task", study.task()},
                                {"ignore_index", study.score.ignore_index},
                                {"compare_outputs", study.score.compare_outputs},
                                {"per_class", study.score.per_class}}}});
  study.document = json_text(document);
  return study;
}

Study load_study(const std::filesystem::path& path) {
  return parse_study(read_document(path), path.parent_path(), path.string());
}

}  // namespace jostle
