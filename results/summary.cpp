#include "results/summary.h"

#include "results/findings.h"
#include "support/files.h"

namespace jostle {
namespace {

Json to_json(const Interval& interval) {
  return Json::array({json_number(interval.low), json_number(interval.high)});
}

// The rows of one point.
struct Trials {
  std::vector<uint32_t> numbers;
  std::array<std::vector<double>, kMetricCount> scores;
  std::vector<double> meets_bound;
  std::vector<double> class_hits;

  void add(const TrialRow& row, const RunRecord& record) {
    numbers.push_back(row.trial);
    for (const Metric metric : record.metrics) scores[metric].push_back(row.scores[metric]);
    class_hits.resize(row.class_hits.size());
    for (size_t i = 0; i < class_hits.size(); ++i) class_hits[i] += row.class_hits[i];
  }
};

// There is nothing to estimate where all trials are alike, or where all that can happen have run.
bool is_exact(const Distribution& distribution, const RunRecord::Point& point) {
  return (!point.random && distribution.deviation() == 0) ||
         (point.complete && distribution.size() == point.trials);
}

Json mean_interval(const Distribution& shares, const RunRecord::Point& point) {
  return to_json(is_exact(shares, point) ? Interval{shares.mean(), shares.mean()}
                                         : shares.share_mean_interval(kConfidence));
}

Json describe_metric(const Trials& trials, Metric metric, const RunRecord::Point& point) {
  const std::vector<double>& values = trials.scores[metric];
  const Distribution distribution(values);
  Json json{{"mean", json_number(distribution.mean())},
            {"std", json_number(distribution.deviation())}};
  if (kMetrics[metric].is_share) {
    json["interval"] = mean_interval(distribution, point);
  } else {
    json["nonfinite_trials"] = distribution.nonfinite();
  }
  const bool exact = is_exact(distribution, point);
  for (const double share : {0.05, 0.25, 0.5, 0.75, 0.95}) {
    const double value = distribution.quantile(share);
    json["quantiles"].push_back(
        {{"share", share},
         {"value", json_number(value)},
         {"interval", to_json(exact ? Interval{value, value}
                                    : distribution.quantile_interval(share, kConfidence))}});
  }
  const auto worst =
      std::ranges::max_element(values, {}, [&](double value) { return harm_of(metric, value); });
  json["worst"] = {{"trial", trials.numbers[worst - values.begin()]},
                   {"value", json_number(*worst)}};
  return json;
}

Json describe_point(uint32_t number, const Trials& trials, const RunRecord& record) {
  const RunRecord::Point& point = record.points[number];
  Json json{
      {"point", number}, {"values", record.values_at(number)}, {"trials", trials.numbers.size()}};
  if (point.baseline != 0) json["format"] = record.baselines[point.baseline];
  if (trials.numbers.empty()) return json;
  for (const Metric metric : record.metrics)
    json["metrics"][kMetrics[metric].name] = describe_metric(trials, metric, point);
  if (!trials.meets_bound.empty()) {
    const Distribution meets(trials.meets_bound);
    json["yield"] = {{"mean", meets.mean()}, {"interval", mean_interval(meets, point)}};
  }
  for (size_t label = 0; label < trials.class_hits.size(); ++label) {
    const auto seen = static_cast<double>(record.class_sizes[label] * trials.numbers.size());
    json["top1_by_class"].push_back(seen == 0 ? Json() : Json(trials.class_hits[label] / seen));
  }
  return json;
}

Json describe_device(const DeviceRecord& device, const RunRecord& record) {
  Json json{{"name", device.name}, {"clean", scores_to_json(device.clean(), record.metrics)}};
  for (size_t baseline = 1; baseline < device.baselines.size(); ++baseline) {
    json["fault_free"][record.baselines[baseline]] =
        scores_to_json(device.baselines[baseline].scores, record.metrics);
  }
  return json;
}

}  // namespace

Json summarise(const StoreReader& store) {
  const RunRecord& record = store.record();
  const auto devices = store.devices();
  const Goals goals = goals_of(record, "the stored study");
  ParameterCensus census(record);
  Json points = Json::array();
  Trials trials;
  const auto close_points_before = [&](size_t point) {
    while (points.size() < point)
      points.push_back(describe_point(points.size(), std::exchange(trials, {}), record));
  };
  store.for_each_row([&](const TrialRow& row, size_t device) {
    close_points_before(row.point);
    trials.add(row, record);
    if (!goals.bound) return;
    const bool meets = goals.bound->is_met_by(row.scores, devices.at(device).clean());
    trials.meets_bound.push_back(meets ? 1 : 0);
    census.add(row, meets);
  });
  close_points_before(record.points.size());

  Json summary{{"format", kFormatVersion}, {"headline", kMetrics[record.headline()].name}};
  summary.update(to_json(record));
  for (const char* internal : {"identity", "points", "baselines", "fault_tensors"})
    summary.erase(internal);
  summary["devices"] = Json::array();
  for (const DeviceRecord& device : devices)
    summary["devices"].push_back(describe_device(device, record));
  summary["clean"] = devices.empty() ? Json() : summary["devices"][0]["clean"];
  if (!devices.empty() && summary["devices"][0].contains("fault_free"))
    summary["fault_free"] = Json(summary["devices"][0]["fault_free"]);
  if (goals.search && !devices.empty()) summary["search"] = search_findings(store, points);
  if (!record.scanned.empty()) summary["ranking"] = ranking_of(record, points);
  if (const Json found = census.findings(); !found.empty())
    summary["vulnerable_parameters"] = found;
  summary["points"] = std::move(points);
  return summary;
}

void write_summary(const Json& summary, const std::filesystem::path& folder) {
  write_atomically(folder / "summary.json",
                   [&](std::ostream& out) { out << json_text(summary, 1) << '\n'; });
}

}  // namespace jostle
