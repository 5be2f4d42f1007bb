#include "study/perturbation_tables.h"

#include "study/axes.h"
#include "study/point_fields.h"
#include "support/files.h"
#include "support/text.h"

namespace jostle {
namespace {

constexpr size_t kMostPerturbations = 64;
constexpr uint32_t kDefaultTrials = 100;

Selector read_selector(Section& section, Perturbation& perturbation, Json& meaning) {
  const auto sorted_texts = [&](const std::string& key) {
    auto texts = section.texts(key).value_or(std::vector<std::string>{});
    if (texts.empty() && key != "exclude" && section.find(key) != nullptr) {
      section.reject(key, "is empty, so nothing would be disturbed. Fill it or remove it.");
    }
    std::ranges::sort(texts);
    meaning[key] = texts;
    return texts;
  };
  if (perturbation.subject != Subject::kWeights) {
    if (perturbation.subject == Subject::kOutput) section.require("modules");
    return {{}, sorted_texts("modules"), sorted_texts("exclude")};
  }
  if (section.contains("modules"))
    section.reject("modules", R"(needs on = "output" or on = "input".)");
  Selector selector{{}, sorted_texts("targets"), sorted_texts("exclude")};
  auto roles = sorted_texts("roles");
  if (roles.empty() && selector.targets.empty()) {
    perturbation.named_by_file = perturbation.kind == Mask::kName || section.contains("faults");
    if (!perturbation.named_by_file) meaning["roles"] = roles = {"conv", "linear"};
  }
  for (const auto& role : roles) {
    selector.roles.push_back(static_cast<Role>(section.to_choice("roles", role, role_names())));
  }
  return selector;
}

class TablesReader {
 public:
  TablesReader(Section& top, Study& study, Resources* resources)
      : top_(top),
        study_(study),
        reading_{study, resources},
        variables_(top.table(kVariablesTable)),
        sections_(top.tables("perturb")),
        protect_sections_(top.tables("protect")) {}

  Json read() {
    if (sections_.size() > kMostPerturbations) {
      top_.reject("perturb", concat("has more than ", kMostPerturbations, " tables. Use fewer."));
    }
    read_variables();
    read_protections();
    for (Section& section : sections_) read_selection(section);
    study_.baselines = {{"", 0}};
    read_point(0);
    add_protection_axis();
    for (uint32_t point = 1; point < study_.sweep.points(); ++point) read_point(point);
    require_all_used();
    return identity_;
  }

 private:
  void read_variables() {
    for (const auto& name : variables_.unread_keys()) {
      const auto use = VariableUse::in(name);
      if (!use || use->name != name || name == "rest")
        variables_.reject(name, "cannot name a variable. Rename it.");
      add_axis(study_.sweep, variables_, name, swept_numbers(variables_, name, kAnyNumber));
      for (const auto& value : study_.sweep.axes().back().values)
        identity_[kVariablesTable][name].push_back(to_json(value));
    }
  }

  void read_protections() {
    if (protect_sections_.size() > Protection::kMost) {
      top_.reject("protect", concat("has more than ", Protection::kMost, " tables. Use fewer."));
    }
    study_.protections.emplace_back();
    for (Section& section : protect_sections_) {
      Protection protection = Protection::parse(section, study_.places);
      if (std::ranges::count(study_.protections, protection.name, &Protection::name) != 0) {
        section.reject("name",
                       concat("is '", protection.name, "', like another's. Give it its own."));
      }
      identity_["protect"].push_back(protection.meaning());
      if (protection.calibration && reading_.resources != nullptr) {
        identity_["protect"].back().push_back(digest(MappedFile(*protection.calibration).bytes()));
      }
      study_.protections.push_back(std::move(protection));
    }
  }

  void read_selection(Section& section) {
    Perturbation& perturbation =
        study_.perturbations.emplace_back(section.name(), section.text("kind"));
    section.to_choice("kind", perturbation.kind, Stage::kind_names());
    perturbation.subject =
        static_cast<Subject>(section.choice("on", {"weights", "input", "output"}));
    Json meaning{{"kind", perturbation.kind}, {"on", perturbation.subject}};
    perturbation.selector = read_selector(section, perturbation, meaning);
    for (const auto& scanned : section.words("each")) {
      (section.to_choice("each", scanned, {"tensor", "bit"}) == 0 ? perturbation.scans_tensors
                                                                  : perturbation.scans_bits) = true;
    }
    perturbation.single_fault = true;
    if (reading_.resources != nullptr) {
      perturbation.targets =
          reading_.resources->targets_of(perturbation, concat(study_.source, ": ", section.name()));
    }
    identity_["perturb"].push_back(meaning);
  }

  // It is the last axis, so that the protections of one fault model stand side by side.
  void add_protection_axis() {
    if (protect_sections_.empty()) return;
    std::vector<SweptValue> names;
    names.reserve(study_.protections.size());
    for (const Protection& protection : study_.protections) names.emplace_back(protection.name);
    add_axis(study_.sweep, top_, "protection", std::move(names));
  }

  void read_point(uint32_t number) {
    SweepPoint point{.protection = static_cast<uint32_t>(number % study_.protections.size())};
    std::vector<Claims> claims;
    std::vector<std::string> formats;
    size_t random_stages = 0;
    for (size_t i = 0; i < sections_.size(); ++i) {
      claims.push_back(read_stage(i, number, study_.protections[point.protection].hardening));
      random_stages += study_.stages.back().is_random() ? 1 : 0;
      if (!claims.back().format.empty()) formats.push_back(claims.back().format);
    }
    point.random = random_stages > 0;
    point.trials = trials_for(claims);
    point.complete = random_stages == 1 && std::ranges::any_of(claims, [&](const Claims& claim) {
                       return claim.single_fault && claim.distinct_trials == point.trials;
                     });

    // The key tells apart which perturbation has which format.
    std::string key;
    for (const Claims& claim : claims) key += formats.empty() ? "" : claim.format + ",";
    const auto [known, is_new] = baseline_of_.try_emplace(key, study_.baselines.size());
    if (is_new) study_.baselines.push_back({join(formats), number});
    point.baseline = known->second;
    study_.points.push_back(point);
  }

  Claims read_stage(size_t position, uint32_t point, const Hardening& hardening) {
    Section& section = sections_[position];
    Perturbation& perturbation = study_.perturbations[position];
    PointFields fields(reading_, section, perturbation, point, hardening);
    study_.stages.push_back(Stage::parse(perturbation.kind, fields));
    const Claims& claims = fields.claims();
    perturbation.single_fault &= claims.single_fault;
    guards_bits_ |= claims.guards_bits;
    drifts_ |= claims.drifts;
    if (point != 0) return claims;

    section.finish();
    if (perturbation.scans_bits &&
        study_.sweep.find(section.name(), "bit") == study_.sweep.axes().size()) {
      section.reject("each", "can scan bits only in bit_flip and stuck_at, by rate or by count.");
    }
    perturbation.flips_bits = claims.flips_bits;
    perturbation.used = claims.narrowed.value_or(std::vector(perturbation.targets.size(), true));
    identity_["perturb"][position].update(fields.meaning());
    return claims;
  }

  uint32_t trials_for(const std::vector<Claims>& claims) const {
    std::optional<uint64_t> trials = study_.asked_trials;
    uint64_t most = INT32_MAX;
    for (const Claims& claim : claims) {
      if (claim.exhaustive && study_.asked_trials) {
        top_.reject("trials",
                    "cannot be set in an exhaustive campaign, which runs every fault. Remove it.");
      }
      const auto wanted = claim.exhaustive ? claim.distinct_trials : claim.suggested_trials;
      if (wanted && !study_.asked_trials) trials = std::max(trials.value_or(0), *wanted);
      most = std::min(most, claim.distinct_trials.value_or(most));
    }
    constexpr uint32_t kDefaultLimit = 10'000;  // where results say when to stop
    const uint32_t fallback = claims.empty()               ? 1
                              : study_.goals.is_adaptive() ? kDefaultLimit
                                                           : kDefaultTrials;
    return static_cast<uint32_t>(std::min(trials.value_or(fallback), most));
  }

  void require_all_used() const {
    for (const Axis& axis : study_.sweep.axes()) {
      if (axis.table == kVariablesTable && !reading_.used_variables.contains(axis.key)) {
        variables_.reject(axis.key, concat("is used by no perturbation. Write \"", axis.key,
                                           "\" in place of a number, or remove it."));
      }
    }
    const bool on_weights =
        std::ranges::count(study_.perturbations, Subject::kWeights, &Perturbation::subject) != 0;
    for (size_t i = 0; i < protect_sections_.size(); ++i) {
      const Protection& protection = study_.protections[i + 1];
      const char* lacking =
          protection.hardening.guards_bits() && !guards_bits_   ? "bit_flip or stuck_at"
          : protection.hardening.drift_compensation && !drifts_ ? "uncompensated pcm"
          : protection.clips_weights && !on_weights             ? "perturbation of weights"
          : sections_.empty()                                   ? "perturbation"
                                                                : nullptr;
      if (lacking != nullptr) {
        protect_sections_[i].reject(
            "kind", concat("would do nothing, because the study has no ", lacking, "."));
      }
    }
  }

  Section& top_;
  Study& study_;
  Reading reading_;
  Section variables_;
  std::vector<Section> sections_;
  std::vector<Section> protect_sections_;
  Json identity_{{"perturb", Json::array()}};
  std::map<std::string, uint32_t> baseline_of_{{"", 0}};
  bool guards_bits_ = false;
  bool drifts_ = false;
};

}  // namespace

Json read_perturbation_tables(Section& top, Study& study, Resources* resources) {
  return TablesReader(top, study, resources).read();
}

}  // namespace jostle
