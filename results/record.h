#pragma once

#include <string>
#include <vector>

#include "study/json.h"
#include "study/schedule.h"
#include "study/study.h"

namespace jostle {

// All that a result folder knows about its run, apart from the rows.
struct RunRecord {
  struct Source {
    std::string path;
    std::string hash;
  };
  struct Point {
    Json values = Json::array();  // follow `columns`
    uint32_t trials = 0;          // at most
    uint32_t baseline = 0;
    bool random = true;     // its trials can differ
    bool complete = false;  // its trials are all that can happen
  };

  Json study;          // as the user wrote it
  std::string folder;  // where the study's relative paths start
  Json identity;       // see Study::identity
  Source model;
  Source data;
  std::string output;
  Plan plan;
  Shard shard;
  Json versions;
  uint64_t samples = 0;
  uint64_t target_tensors = 0;
  uint64_t target_weights = 0;
  std::vector<Metric> metrics;        // those that this study has
  std::vector<uint64_t> class_sizes;  // if the rows are counted per class
  std::vector<std::string> columns;   // the swept keys
  std::vector<std::string> scanned;   // those that take each tensor or each bit in turn
  std::vector<Point> points;
  std::vector<std::string> baselines;  // the formats of each fault-free run; the clean one has none
  std::vector<std::string>
      fault_tensors;  // if each row records one fault: those that it can lie in

  // Its position, or the number of columns.
  size_t column_of(const std::string& name) const;

  // The point's swept values by name, but for one column.
  Json values_at(uint32_t point, size_t left_out = SIZE_MAX) const;

  bool has(Metric metric) const;
  // The metric that tables and figures show first.
  Metric headline() const;
};

Json to_json(const RunRecord& record);
RunRecord record_from(const Json& json);

Json scores_to_json(const Scores& scores, const std::vector<Metric>& metrics);

// Says what keeps rows of the two from standing side by side, if anything does.
std::optional<std::string> difference(const RunRecord& a, const RunRecord& b);

// Refuses to go on with a run in `folder` that differs.
void require_same_run(const RunRecord& stored, const RunRecord& wanted, const std::string& folder);

// As in " at sigma 0.1, protection ecc".
std::string place_text(const Json& values);
std::string value_text(const Json& value);

// The study that a record was made from. Unless it needs them, its images may be gone.
Study study_of(const RunRecord& record, const std::string& source, bool needs_data);

}  // namespace jostle
