#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "perturbations/stage.h"
#include "study/goals.h"
#include "study/image_settings.h"
#include "study/protections.h"
#include "study/settings.h"
#include "study/sweep.h"

namespace jostle {

// What a parameter is to the operator that consumes it.
enum class Role : uint8_t { kConv, kLinear, kEmbedding, kNorm, kBias, kOther };

const std::vector<std::string>& role_names();

enum class Subject : uint8_t { kWeights, kInput, kOutput };

// Which parameters, or which modules' activations, a perturbation disturbs.
struct Selector {
  std::vector<Role> roles;           // empty: any
  std::vector<std::string> targets;  // empty: any parameter, or the model's own inputs
  std::vector<std::string> exclude;
};

struct Perturbation {
  std::string name;  // such as "perturb[0]"
  std::string kind;
  Subject subject = Subject::kWeights;
  Selector selector;
  bool named_by_file = false;  // any parameter that its file names is a target
  bool scans_tensors = false;
  bool scans_bits = false;
  bool flips_bits = false;
  bool single_fault = false;  // at every point
  std::filesystem::path file;

  std::vector<Target> targets;
  std::vector<bool> used;  // by target
};

// What a study needs from outside this layer to meet its model.
class Resources {
 public:
  virtual ~Resources() = default;

  // Refuses any role or glob that selects nothing. `where` names the table in messages.
  virtual std::vector<Target> targets_of(const Perturbation& perturbation,
                                         const std::string& where) = 0;
  virtual std::map<std::string, HostTensor> read_tensors(const std::filesystem::path& path) = 0;
  virtual std::vector<std::string> function_arguments(const std::filesystem::path& path) = 0;
};

struct SweepPoint {
  uint32_t trials = 1;
  uint32_t protection = 0;
  uint32_t baseline = 0;  // see Study::baselines
  bool random = false;    // its trials can differ
  bool complete = false;  // its trials are all that can happen
};

// A fault-free run with the values in the formats that some points store them in.
struct Baseline {
  std::string formats;
  uint32_t point;
};

struct Study {
  std::string source;  // names the study in messages
  Places places;
  std::string document;  // as JSON, which parse_study() reads back
  std::string identity;  // as JSON, all that gives a row its meaning, in one spelling

  uint64_t seed = 0;
  std::optional<uint32_t> asked_trials;
  std::filesystem::path model;
  std::optional<std::string> output;
  std::filesystem::path data;
  std::optional<std::filesystem::path> labels;
  std::optional<ImageSettings> images;
  RunSettings run;
  ScoreSettings score;
  Goals goals;
  std::vector<Perturbation> perturbations;
  std::vector<Protection> protections;  // the first is none

  Sweep sweep;
  std::vector<SweepPoint> points;
  std::vector<Baseline> baselines;  // the first, with no formats, is the clean run
  std::vector<Stage> stages;        // by point, then by perturbation
  Arena arena;

  Task task() const { return score.task.value_or(Task::kClassification); }

  // Mixed into every generator key.
  uint64_t seed_key() const;

  const Stage& stage(uint32_t point, size_t perturbation) const {
    return stages[point * perturbations.size() + perturbation];
  }

  uint64_t total_trials() const;

  // The perturbation whose one fault in each trial is recorded with the row, if there is one.
  std::optional<uint32_t> recorded_fault() const;
};

//  Without resources, the study is checked as far as it can be
// alone, but it has no targets and cannot run.
Study parse_study(const nlohmann::ordered_json& document, const Places& places,
                  const std::string& source, Resources* resources = nullptr);

Study load_study(const std::filesystem::path& path);

}  // namespace jostle
