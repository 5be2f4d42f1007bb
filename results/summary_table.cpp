#include <iomanip>

#include "results/findings.h"
#include "results/summary.h"
#include "support/text.h"

namespace jostle {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kMostRanked = 20;

std::string score_text(const Json& value, bool is_share) {
  return is_share ? concat(std::fixed, std::setprecision(4), value.get<double>())
                  : value_text(value);
}

std::string interval_text(const Json& interval, bool is_share) {
  return score_text(interval[0], is_share) + " to " + score_text(interval[1], is_share);
}

class TablePrinter {
 public:
  explicit TablePrinter(const Json& summary)
      : summary_(summary),
        headline_(summary.at("headline")),
        metric_(metric_named(headline_).value()),
        is_share_(kMetrics[metric_].is_share) {}

  std::string text() const { return baselines() + "\n" + points() + rankings() + findings(); }

 private:
  std::string baselines() const {
    std::string text;
    for (const Json& device : summary_.at("devices")) {
      text +=
          concat("Clean ", headline_, ": ", score_text(device.at("clean").at(headline_), is_share_),
                 " on ", value_text(device.at("name")), "\n");
      const Json fault_free = device.value("fault_free", Json::object());
      for (const auto& [format, scores] : fault_free.items()) {
        text += concat("In ", format,
                       " without faults: ", score_text(scores.at(headline_), is_share_), "\n");
      }
    }
    return text;
  }

  Row row_of(const Json& point) const {
    Row row{point.at("point").dump()};
    for (const Json& value : point.at("values")) row.push_back(value_text(value));
    row.push_back(count_text(point.at("trials")));
    const Json& metric = point.at("metrics").at(headline_);
    row.push_back(score_text(metric.at("mean"), is_share_));
    const Json& median = metric.at("quantiles").at(2);
    if (!is_share_) row.push_back(value_text(median.at("value")));
    row.push_back(interval_text((is_share_ ? metric : median).at("interval"), is_share_));
    row.push_back(concat(score_text(metric.at("worst").at("value"), is_share_), " (trial ",
                         metric.at("worst").at("trial"), ")"));
    if (point.contains("yield")) {
      row.push_back(concat(score_text(point["yield"].at("mean"), true), " (",
                           interval_text(point["yield"].at("interval"), true), ")"));
    }
    return row;
  }

  std::string points() const {
    std::vector<const Json*> shown;
    uint64_t nonfinite_trials = 0;
    for (const Json& point : summary_.at("points")) {
      if (point.contains("metrics")) shown.push_back(&point);
      nonfinite_trials += point.value("/metrics/loss/nonfinite_trials"_json_pointer, uint64_t{0});
    }
    std::string text;
    if (summary_.contains("ranking")) {
      std::ranges::stable_sort(shown, std::greater{}, [&](const Json* point) {
        return harm_of(metric_,
                       number_in(point->at("metrics").at(headline_).at("mean")).value_or(NAN));
      });
      if (shown.size() > kMostRanked)
        text = concat("The ", kMostRanked, " worst of ", count_text(shown.size()),
                      " points; summary.json has them all.\n");
      shown.resize(std::min(shown.size(), kMostRanked));
    }

    std::vector<Row> rows{{"point"}};
    for (const Json& column : summary_.at("columns")) rows[0].push_back(column);
    rows[0].insert(rows[0].end(), {"trials", "mean " + headline_});
    if (!is_share_) rows[0].emplace_back("median");
    rows[0].insert(rows[0].end(), {"95% interval", "worst"});
    if (summary_.at("study").contains("bound")) rows[0].emplace_back("yield");
    for (const Json* point : shown) rows.push_back(row_of(*point));
    text += aligned_table(rows, 0);
    return nonfinite_trials == 0 ? text
                                 : concat(text, "\nThe loss is not finite in ",
                                          counted(nonfinite_trials, "trial"), ".\n");
  }

  // With one scan and no other sweep, the table of points is the ranking.
  std::string rankings() const {
    std::string text;
    if (!summary_.contains("ranking") || summary_.at("columns").size() < 2) return text;
    for (const auto& [column, ranked] : summary_["ranking"].items()) {
      std::vector<Row> rows{{"rank", column, "mean " + headline_}};
      for (const Json& entry : ranked) {
        if (rows.size() <= kMostRanked)
          rows.push_back({std::to_string(rows.size()), value_text(entry.at("value")),
                          score_text(entry.at("mean"), is_share_)});
      }
      text += "\n" + aligned_table(rows, 0);
    }
    return text;
  }

  std::string findings() const {
    std::string text;
    for (const Json& found : summary_.value("search", Json::array())) {
      text += concat("\nThreshold of ", value_text(found.at("key")), place_text(found.at("values")),
                     ": ",
                     found.at("estimate").is_null() ? "not crossed in the sweep"
                                                    : "about " + value_text(found["estimate"]),
                     ". With 95% confidence, ",
                     found.at("keeps").is_null() ? "no value is shown to keep the bound"
                                                 : value_text(found["keeps"]) + " keeps the bound",
                     " and ",
                     found.at("breaks").is_null() ? "none is shown to break it"
                                                  : value_text(found["breaks"]) + " breaks it",
                     ".");
    }
    for (const Json& found : summary_.value("vulnerable_parameters", Json::array())) {
      text +=
          concat("\nParameters with a bit that breaks the bound", place_text(found.at("values")),
                 ": ", count_text(found.at("vulnerable")), " of ", count_text(found.at("tried")),
                 ", a share of ", score_text(found.at("share"), true), " (",
                 interval_text(found.at("interval"), true), ").");
    }
    return text.empty() ? text : text + "\n";
  }

  const Json& summary_;
  std::string headline_;
  Metric metric_;
  bool is_share_;
};

}  // namespace

std::string summary_table(const Json& summary) { return TablePrinter(summary).text(); }

}  // namespace jostle
