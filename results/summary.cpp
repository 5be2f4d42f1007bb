#include "results/summary.h"

#include "study/statistics.h"

namespace jostle {
namespace {

Json to_json(const Interval& interval) {
  return Json::array({json_number(interval.low), json_number(interval.high)});
}

// The rows of one point.
struct Trials {
  std::vector<uint32_t> numbers;
  std::array<std::vector<double>, kMetricCount> scores;
  std::vector<double> class_hits;

  void add(const TrialRow& row, const RunRecord& record) {
    numbers.push_back(row.trial);
    for (const Metric metric : record.metrics) scores[metric].push_back(row.scores[metric]);
    class_hits.resize(row.class_hits.size());
    for (size_t i = 0; i < class_hits.size(); ++i) class_hits[i] += row.class_hits[i];
  }
};

Json describe_metric(const Trials& trials, Metric metric, bool random) {
  const std::vector<double>& values = trials.scores[metric];
  const Distribution distribution(values);
  const double mean = distribution.mean();
  Json json{{"mean", json_number(mean)}, {"std", json_number(distribution.deviation())}};
  const bool exact = !random && distribution.deviation() == 0;
  if (kMetrics[metric].is_share) {
    json["interval"] =
        to_json(exact ? Interval{mean, mean} : distribution.share_mean_interval(kConfidence));
  } else {
    json["nonfinite_trials"] = distribution.nonfinite();
  }
  for (const double share : {0.05, 0.25, 0.5, 0.75, 0.95}) {
    json["quantiles"].push_back(
        {{"share", share},
         {"value", json_number(distribution.quantile(share))},
         {"interval", to_json(exact ? Interval{mean, mean}
                                    : distribution.quantile_interval(share, kConfidence))}});
  }
  const auto worst = std::ranges::max_element(values, {}, [&](double value) {
    return std::isnan(value) ? kInfinity : kMetrics[metric].higher_is_better ? -value : value;
  });
  json["worst"] = {{"trial", trials.numbers[worst - values.begin()]},
                   {"value", json_number(*worst)}};
  return json;
}

Json describe_point(size_t point, const Trials& trials, const RunRecord& record) {
  Json json{{"point", point}, {"values", Json::object()}, {"trials", trials.numbers.size()}};
  for (size_t i = 0; i < record.columns.size(); ++i) {
    json["values"][record.columns[i]] = record.points[point].values[i];
  }
  if (trials.numbers.empty()) return json;
  for (const Metric metric : record.metrics) {
    json["metrics"][kMetrics[metric].name] =
        describe_metric(trials, metric, record.points[point].random);
  }
  for (size_t label = 0; label < trials.class_hits.size(); ++label) {
    const auto seen = static_cast<double>(record.class_sizes[label] * trials.numbers.size());
    json["top1_by_class"].push_back(seen == 0 ? Json() : Json(trials.class_hits[label] / seen));
  }
  return json;
}

}  // namespace

Json summarise(const StoreReader& store) {
  const RunRecord& record = store.record();
  Json points = Json::array();
  Trials trials;
  const auto close_points_before = [&](size_t point) {
    while (points.size() < point) {
      points.push_back(describe_point(points.size(), std::exchange(trials, {}), record));
    }
  };
  store.for_each_row([&](const TrialRow& row, size_t /*device*/) {
    close_points_before(row.point);
    trials.add(row, record);
  });
  close_points_before(record.points.size());

  Json summary{{"format", kFormatVersion}, {"headline", kMetrics[record.headline()].name}};
  summary.update(to_json(record));
  summary.erase("identity");
  summary.erase("points");
  summary["devices"] = Json::array();
  for (const DeviceRecord& device : store.devices()) {
    summary["devices"].push_back(
        {{"name", device.name}, {"clean", scores_to_json(device.clean, record.metrics)}});
  }
  summary["clean"] = summary["devices"].empty() ? Json() : summary["devices"][0]["clean"];
  summary["points"] = std::move(points);
  return summary;
}

}  // namespace jostle
