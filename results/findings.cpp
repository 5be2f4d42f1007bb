#include "results/findings.h"

#include <ranges>

namespace jostle {
namespace {

// Where the line through two points crosses `level`, on a log scale if both values allow one.
double crossing(double low, double at_low, double high, double at_high, double level) {
  const double share = (level - at_low) / (at_high - at_low);
  return low > 0 ? low * std::pow(high / low, share) : low + (high - low) * share;
}

}  // namespace

double harm_of(Metric metric, double score) {
  return std::isnan(score) ? kInfinity : kMetrics[metric].higher_is_better ? -score : score;
}

Json search_findings(const StoreReader& store, const Json& points) {
  const RunRecord& record = store.record();
  const Agenda agenda = agenda_of(record, store.devices().at(0).clean());
  const SearchRule& search = agenda.goals.search.value();
  const Bound& bound = agenda.goals.bound.value();
  const Metric metric = bound.metric.value();
  Schedule schedule(agenda);
  store.for_each_row([&](const TrialRow& row, size_t /*device*/) { schedule.record(row); });

  const size_t column = record.column_of(search.key);
  const Bound aim = search.yield ? Bound{{}, true, *search.yield, false} : bound;
  const auto value_at = [&](uint32_t point) {
    return number_in(record.points[point].values[column]).value_or(NAN);
  };
  const auto mean_at = [&](uint32_t point) {
    return (search.yield ? points[point].at("yield")
                         : points[point].at("metrics").at(kMetrics[metric].name))
        .at("mean")
        .get<double>();
  };
  Json findings = Json::array();
  for (size_t i = 0; i < agenda.lines.size(); ++i) {
    const auto& line = agenda.lines[i];
    const auto [keeps, breaks] = schedule.bracket(i);
    Json finding{{"key", search.key},
                 {"values", record.values_at(line[0], column)},
                 {"keeps", keeps ? json_number(value_at(line[*keeps])) : Json()},
                 {"breaks", breaks ? json_number(value_at(line[*breaks])) : Json()},
                 {"estimate", Json()}};
    std::optional<uint32_t> last_within;
    for (size_t step = keeps.value_or(0); step <= breaks.value_or(line.size() - 1); ++step) {
      const uint32_t point = line[step];
      if (!points[point].contains("metrics")) continue;
      if (aim.is_met(mean_at(point), agenda.clean[metric])) {
        last_within = point;
      } else if (last_within) {
        finding["estimate"] =
            json_number(crossing(value_at(*last_within), mean_at(*last_within), value_at(point),
                                 mean_at(point), aim.limit(agenda.clean[metric])));
        break;
      }
    }
    findings.push_back(finding);
  }
  return findings;
}

Json ranking_of(const RunRecord& record, const Json& points) {
  const Metric headline = record.headline();
  Json ranking = Json::object();
  for (const auto& name : record.scanned) {
    std::map<Json, std::vector<double>> means;
    for (const Json& point : points) {
      if (!point.contains("metrics")) continue;
      means[point.at("values").at(name)].push_back(
          number_in(point.at("metrics").at(kMetrics[headline].name).at("mean")).value_or(NAN));
    }
    std::vector<std::pair<Json, double>> ranked;
    ranked.reserve(means.size());
    for (const auto& [value, each] : means) ranked.emplace_back(value, Distribution(each).mean());
    std::ranges::stable_sort(ranked, std::greater{},
                             [&](const auto& entry) { return harm_of(headline, entry.second); });
    for (const auto& [value, mean] : ranked)
      ranking[name].push_back({{"value", value}, {"mean", json_number(mean)}});
  }
  return ranking;
}

ParameterCensus::ParameterCensus(const RunRecord& record)
    : record_(record),
      bit_column_(record.column_of("bit")),
      applies_(!record.fault_tensors.empty() &&
               (bit_column_ < record.columns.size() ||
                std::ranges::all_of(record.points, &RunRecord::Point::complete))) {
  std::map<std::string, size_t> known;
  for (uint32_t point = 0; point < record.points.size() && applies_; ++point) {
    const auto [group, is_new] =
        known.try_emplace(json_text(record.values_at(point, bit_column_)), known.size());
    if (is_new) first_points_.push_back(point);
    group_of_.push_back(group->second);
  }
  groups_.resize(known.size());
}

void ParameterCensus::add(const TrialRow& row, bool meets_bound) {
  if (!applies_ || !row.fault) return;
  Tried& tried = groups_[group_of_[row.point]][{row.fault->target, row.fault->index}];
  tried.bits |= 1U << row.fault->bit;
  tried.breaks |= !meets_bound;
}

Json ParameterCensus::findings() const {
  Json findings = Json::array();
  for (size_t group = 0; group < groups_.size(); ++group) {
    // A run that stopped part-way has tried some parameters in fewer bits than others.
    uint32_t all_bits = 0;
    for (const auto& [parameter, tried] : groups_[group]) all_bits |= tried.bits;
    std::vector<double> breaks;
    for (const auto& [parameter, tried] : groups_[group]) {
      if (tried.bits == all_bits) breaks.push_back(tried.breaks ? 1 : 0);
    }
    if (breaks.empty()) continue;
    const auto& point = record_.points[first_points_[group]];
    const uint64_t each = bit_column_ < record_.columns.size() ? 1 : count_bits(all_bits);
    const Distribution seen(breaks);
    const bool exact = point.complete && breaks.size() * each == point.trials;
    const auto [low, high] =
        exact ? Interval{seen.mean(), seen.mean()} : seen.share_mean_interval(kConfidence);
    findings.push_back({{"values", record_.values_at(first_points_[group], bit_column_)},
                        {"tried", breaks.size()},
                        {"vulnerable", std::ranges::count(breaks, 1)},
                        {"share", seen.mean()},
                        {"interval", {low, high}}});
  }
  return findings;
}

}  // namespace jostle
