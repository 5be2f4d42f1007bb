#include "results/agenda.h"

#include "study/section.h"
#include "support/text.h"

namespace jostle {

Goals goals_of(const RunRecord& record, const std::string& source) {
  Section top(record.study, source, "");
  Goals goals = Goals::parse(top);
  const auto named = [&](const char* table, std::optional<Metric> given) {
    const Metric metric = given.value_or(record.headline());
    if (!record.has(metric)) {
      top.table(table).reject("metric", concat("is ", kMetrics[metric].name,
                                               ", which this study's task and data do not give."));
    }
    return metric;
  };
  if (goals.bound) {
    const Metric metric = named("bound", goals.bound->metric);
    goals.bound->metric = metric;
    // No interval is valid on the mean of an unbounded metric, so the median stands in.
    if (goals.search && !goals.search->yield && !kMetrics[metric].is_share)
      goals.search->yield = 0.5;
  }
  if (goals.stop && !goals.stop->on_yield) {
    const Metric metric = named("stop", goals.stop->metric);
    goals.stop->metric = metric;
    if (!kMetrics[metric].is_share) {
      top.table("stop").reject(
          "metric", concat("is ", kMetrics[metric].name, ", which has no upper limit and so no ",
                           "interval on its mean. Choose a share such as mismatch, or \"yield\" "
                           "with a [bound]."));
    }
  }
  return goals;
}

Agenda agenda_of(const RunRecord& record, const Scores& clean, const Shard& shard) {
  Agenda agenda{{}, goals_of(record, "the stored study"), {}, clean, shard};
  for (const auto& point : record.points) agenda.points.push_back({point.trials, point.random});
  if (!agenda.goals.search) return agenda;

  const size_t column = record.column_of(agenda.goals.search->key);
  std::map<std::string, size_t> lines;
  for (uint32_t point = 0; point < record.points.size(); ++point) {
    const auto [line, is_new] =
        lines.try_emplace(json_text(record.values_at(point, column)), lines.size());
    if (is_new) agenda.lines.emplace_back();
    agenda.lines[line->second].push_back(point);
  }
  for (auto& line : agenda.lines) {
    std::ranges::stable_sort(
        line, {}, [&](uint32_t point) { return number_in(record.points[point].values[column]); });
  }
  return agenda;
}

}  // namespace jostle
