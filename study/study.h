#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "perturbations/stage.h"
#include "study/settings.h"
#include "study/sweep.h"

namespace jostle {

// What a parameter is to the operator that consumes it.
enum class Role : uint8_t { kConv, kLinear, kEmbedding, kNorm, kBias, kOther };
const std::vector<std::string>& role_names();

// Which parameters a perturbation disturbs.
struct Selector {
  std::vector<Role> roles;           // empty: any
  std::vector<std::string> targets;  // empty: any
  std::vector<std::string> exclude;
};

struct Perturbation {
  std::string name;  // such as "perturb[0]"
  std::string kind;
  Selector selector;
};

// A checked study. It has not yet met its model or data.
struct Study {
  std::string source;            // names the study in messages
  std::filesystem::path folder;  // where its relative paths start
  std::string document;          // as JSON, which parse_study() reads back
  std::string identity;          // as JSON, all that gives a row its meaning, in one spelling

  uint64_t seed = 0;
  uint32_t trials = 1;
  std::filesystem::path model;
  std::optional<std::string> output;
  std::filesystem::path data;
  std::optional<std::filesystem::path> labels;
  RunSettings run;
  ScoreSettings score;

  std::vector<Perturbation> perturbations;
  Sweep sweep;
  std::vector<Stage> stages;  // by point, then by perturbation
  Arena arena;

  Task task() const { return score.task.value_or(Task::kClassification); }
  // Mixed into every generator key.
  uint64_t seed_key() const;
  uint32_t points() const { return static_cast<uint32_t>(sweep.points()); }
  const Stage& stage(uint32_t point, size_t perturbation) const {
    return stages[point * perturbations.size() + perturbation];
  }
};

// Relative paths start at `folder`.
Study parse_study(const nlohmann::ordered_json& document, const std::filesystem::path& folder,
                  const std::string& source);
Study load_study(const std::filesystem::path& path);

}  // namespace jostle
