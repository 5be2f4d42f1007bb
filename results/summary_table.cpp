#include <iomanip>

#include "results/summary.h"
#include "support/text.h"

namespace jostle {
namespace {

using Row = std::vector<std::string>;

std::string value_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? concat(std::setprecision(5), value.get<double>()) : value.dump();
}

std::string score_text(const Json& value, bool is_share) {
  return is_share ? concat(std::fixed, std::setprecision(4), value.get<double>())
                  : value_text(value);
}

std::string interval_text(const Json& interval, bool is_share) {
  return score_text(interval[0], is_share) + " to " + score_text(interval[1], is_share);
}

Row row_of(const Json& point, const std::string& headline, bool is_share) {
  Row row{point.at("point").dump()};
  for (const Json& value : point.at("values")) row.push_back(value_text(value));
  row.push_back(count_text(point.at("trials")));
  const Json& metric = point.at("metrics").at(headline);
  row.push_back(score_text(metric.at("mean"), is_share));
  const Json& median = metric.at("quantiles").at(2);
  if (!is_share) row.push_back(value_text(median.at("value")));
  row.push_back(interval_text((is_share ? metric : median).at("interval"), is_share));
  row.push_back(concat(score_text(metric.at("worst").at("value"), is_share), " (trial ",
                       metric.at("worst").at("trial"), ")"));
  return row;
}

}  // namespace

std::string summary_table(const Json& summary) {
  const std::string headline = summary.at("headline");
  const bool is_share = std::ranges::find(kMetrics, headline, &MetricInfo::name)->is_share;
  std::string text;
  for (const Json& device : summary.at("devices")) {
    text += concat("Clean ", headline, ": ", score_text(device.at("clean").at(headline), is_share),
                   " on ", value_text(device.at("name")), "\n");
  }
  Row header{"point"};
  for (const Json& column : summary.at("columns")) header.push_back(column);
  header.insert(header.end(), {"trials", "mean " + headline});
  if (!is_share) header.emplace_back("median");
  header.insert(header.end(), {"95% interval", "worst"});

  std::vector<Row> rows{header};
  uint64_t nonfinite_trials = 0;
  for (const Json& point : summary.at("points")) {
    if (!point.contains("metrics")) continue;
    rows.push_back(row_of(point, headline, is_share));
    nonfinite_trials += point.value("/metrics/loss/nonfinite_trials"_json_pointer, uint64_t{0});
  }
  text += "\n" + aligned_table(rows, 0);
  if (nonfinite_trials != 0) {
    text += concat("\nThe loss is not finite in ", counted(nonfinite_trials, "trial"), ".\n");
  }
  return text;
}

}  // namespace jostle
