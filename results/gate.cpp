#include "results/gate.h"

#include <iomanip>
#include <pugixml.hpp>

#include "results/agenda.h"
#include "results/findings.h"
#include "results/store.h"
#include "study/comparison.h"
#include "study/statistics.h"
#include "support/errors.h"
#include "support/log.h"

namespace jostle {

namespace {

// One metric of one result.
struct Measured {
  std::string folder;
  RunRecord record;
  std::vector<std::map<uint32_t, double>> scores;  // by point, then by trial
  std::vector<std::vector<double>> clean;          // of each row's device, in the same order

  Measured(const std::filesystem::path& path, Metric metric) : folder(path) {
    const StoreReader store(path);
    record = store.record();
    if (!record.has(metric))
      refuse(folder, " has no ", kMetrics[metric].name, ". Choose another --metric.");
    const auto devices = store.devices();
    Schedule schedule(agenda_of(record, devices.empty() ? Scores{} : devices[0].clean()));
    scores.resize(record.points.size());
    clean.resize(record.points.size());
    store.for_each_row([&](const TrialRow& row, size_t device) {
      schedule.record(row);
      scores[row.point][row.trial] = row.scores[metric];
      clean[row.point].push_back(devices.at(device).clean()[metric]);
    });
    if (!schedule.finished())
      refuse(folder, " is unfinished, or only a shard. Finish or merge it first.");
    for (size_t point = 0; point < scores.size(); ++point) {
      if (scores[point].size() == 1 && record.points[point].random)
        refuse(folder, " has one trial at point ", point,
               ", which cannot tell a change from chance. Raise trials.");
    }
  }

  std::vector<double> values(uint32_t point, size_t most = SIZE_MAX) const {
    std::vector<double> first;
    for (const auto& [trial, score] : scores[point]) {
      if (first.size() < most) first.push_back(score);
    }
    return first;
  }

  std::string name_of(uint32_t point) const {
    return concat("point ", point, place_text(record.values_at(point)));
  }
};

std::string figure(double value) { return concat(std::setprecision(4), value); }

// The same swept values if there are such, and else the same place in a sweep of the same size.
uint32_t counterpart(const Measured& mine, uint32_t point, const Measured& theirs,
                     const std::map<std::string, uint32_t>& by_values) {
  const auto found = by_values.find(json_text(mine.record.values_at(point)));
  const bool same_size = mine.scores.size() == theirs.scores.size();
  if (same_size && theirs.record.values_at(point) == mine.record.values_at(point)) return point;
  if (found != by_values.end()) return found->second;
  if (!same_size)
    refuse(theirs.folder, " has nothing to compare with ", mine.name_of(point), " of ", mine.folder,
           ". Run the same sweep.");
  return point;
}

std::vector<Verdict> compare_results(const Measured& mine, const Measured& theirs, Metric metric,
                                     double tolerance) {
  const bool paired = mine.record.identity.at("seed") == theirs.record.identity.at("seed");
  if (mine.record.data.hash != theirs.record.data.hash)
    log("The two results are on different data.");
  if (mine.record.identity.at("perturb") != theirs.record.identity.at("perturb"))
    log("The two results have different perturbations.");
  std::map<std::string, uint32_t> by_values;
  for (uint32_t point = 0; point < theirs.scores.size(); ++point)
    by_values.emplace(json_text(theirs.record.values_at(point)), point);

  const bool is_share = kMetrics[metric].is_share;
  std::vector<Verdict> verdicts;
  for (uint32_t point = 0; point < mine.scores.size(); ++point) {
    const uint32_t other = counterpart(mine, point, theirs, by_values);
    const size_t common = std::min(mine.scores[point].size(), theirs.scores[other].size());
    if (common == 0) continue;  // a search did not visit it
    const bool in_pairs = paired && common > 1;
    std::array sides{mine.values(point, in_pairs ? common : SIZE_MAX),
                     theirs.values(other, in_pairs ? common : SIZE_MAX)};
    const auto centre = [&](int side) {
      return is_share ? Distribution(sides[side]).mean() : Distribution(sides[side]).quantile(0.5);
    };
    const double now = centre(0);
    const double before = centre(1);
    for (auto& side : sides)
      std::ranges::transform(side, side.begin(),
                             [&](double score) { return harm_of(metric, score); });
    const double allowed = is_share                ? tolerance
                           : std::isfinite(before) ? tolerance * std::abs(before)
                                                   : 0;
    verdicts.push_back(
        {mine.name_of(point),
         concat(is_share ? "mean " : "median ", kMetrics[metric].name, " ", figure(now),
                " against ", figure(before), " (", now >= before ? "+" : "", figure(now - before),
                in_pairs ? ", paired)" : ")"),
         chance_of_excess(sides[0], sides[1], allowed, in_pairs, !is_share)});
  }
  return verdicts;
}

std::vector<Verdict> compare_with_bound(const Measured& mine, const Bound& bound,
                                        std::optional<double> yield) {
  const Metric metric = bound.metric.value();
  // The mean of a metric without an upper limit cannot be tested, so the median stands in.
  if (!yield && !kMetrics[metric].is_share) yield = 0.5;
  std::vector<Verdict> verdicts;
  for (uint32_t point = 0; point < mine.scores.size(); ++point) {
    const std::vector<double> scores = mine.values(point);
    if (scores.empty()) continue;
    size_t within = 0;
    std::vector<double> excesses;
    for (size_t i = 0; i < scores.size(); ++i) {
      within += bound.is_met(scores[i], mine.clean[point][i]) ? 1 : 0;
      excesses.push_back((scores[i] - bound.limit(mine.clean[point][i])) *
                         (bound.at_least ? -1 : 1));
    }
    const std::string limit =
        concat(kMetrics[metric].name, bound.at_least ? " at least " : " at most ",
               figure(bound.limit(mine.clean[point][0])));
    if (!yield) {
      verdicts.push_back({mine.name_of(point),
                          concat("mean ", figure(Distribution(scores).mean()), " against ", limit),
                          chance_of_excess(excesses)});
      continue;
    }
    const double share = static_cast<double>(within) / static_cast<double>(scores.size());
    const bool exact = !mine.record.points[point].random || mine.record.points[point].complete;
    verdicts.push_back(
        {mine.name_of(point),
         concat("yield ", figure(share), " against ", figure(*yield), " for ", limit),
         exact ? (share < *yield ? 0 : 1) : chance_of_so_few(within, scores.size(), *yield)});
  }
  return verdicts;
}

std::vector<Verdict> gather_verdicts(const GateSettings& settings) {
  const RunRecord record = StoreReader(settings.results).record();
  if (settings.against.empty()) {
    const auto bound = goals_of(record, "the stored study").bound;
    if (!bound)
      refuse("the study of ", settings.results.string(),
             " has no [bound]. Add one, or give --against.");
    return compare_with_bound({settings.results, bound->metric.value()}, *bound, settings.yield);
  }
  const std::optional<Metric> metric =
      settings.metric.empty() ? record.headline() : metric_named(settings.metric);
  if (!metric)
    refuse("--metric cannot be '", settings.metric, "'. 'jostle export' shows the names.");
  return compare_results({settings.results, *metric}, {settings.against, *metric}, *metric,
                         settings.tolerance);
}

}  // namespace

std::vector<Verdict> judge_results(const GateSettings& settings) {
  std::vector<Verdict> verdicts = gather_verdicts(settings);
  if (verdicts.empty()) refuse("no point has trials on both sides, so nothing can be checked.");
  std::vector<double> chances(verdicts.size());
  std::ranges::transform(verdicts, chances.begin(), &Verdict::chance);
  const auto beyond = beyond_chance(chances, settings.alpha);
  for (size_t i = 0; i < verdicts.size(); ++i) verdicts[i].regressed = beyond[i];
  return verdicts;
}

void write_junit(const std::vector<Verdict>& verdicts, std::ostream& out) {
  pugi::xml_document document;
  pugi::xml_node suite = document.append_child("testsuite");
  suite.append_attribute("name") = "jostle check";
  suite.append_attribute("tests") = verdicts.size();
  suite.append_attribute("failures") = std::ranges::count_if(verdicts, &Verdict::regressed);
  for (const Verdict& verdict : verdicts) {
    pugi::xml_node test = suite.append_child("testcase");
    test.append_attribute("classname") = "jostle";
    test.append_attribute("name") = verdict.point.c_str();
    if (verdict.regressed)
      test.append_child("failure").append_attribute("message") = verdict.finding.c_str();
    test.append_child("system-out").text() = verdict.finding.c_str();
  }
  document.save(out);
}

}  // namespace jostle
