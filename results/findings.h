// The parts of a summary that look across points.
#pragma once

#include <map>

#include "results/agenda.h"
#include "results/store.h"

namespace jostle {

// For each line of a threshold search, what the stored rows have shown.
Json search_findings(const StoreReader& store, const Json& points);

// For each scanned column, its values from the most harmful to the least.
Json ranking_of(const RunRecord& record, const Json& points);

// How bad a score is, as a number that sorts the worst last.
double harm_of(Metric metric, double score);

// Counts the parameters that have some bit whose fault breaks the bound.
class ParameterCensus {
 public:
  explicit ParameterCensus(const RunRecord& record);

  void add(const TrialRow& row, bool meets_bound);

  // Empty unless each parameter that was tried had all its bits tried.
  Json findings() const;

 private:
  struct Tried {
    uint32_t bits = 0;
    bool breaks = false;
  };

  const RunRecord& record_;
  size_t bit_column_;
  bool applies_;
  std::vector<size_t> group_of_;  // by point; a group's points differ only in the bit
  std::vector<uint32_t> first_points_;
  std::vector<std::map<std::pair<uint32_t, uint32_t>, Tried>> groups_;
};

}  // namespace jostle
