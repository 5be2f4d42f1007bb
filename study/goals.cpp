#include "study/goals.h"

#include "study/section.h"

namespace jostle {
namespace {

// One past the last metric stands for the yield.
std::optional<size_t> read_metric(Section& section, bool or_yield) {
  if (section.find("metric") == nullptr) return std::nullopt;
  std::vector<std::string> names;
  names.reserve(kMetricCount + 1);
  for (const MetricInfo& metric : kMetrics) names.emplace_back(metric.name);
  if (or_yield) names.emplace_back("yield");
  return section.choice("metric", names);
}

Bound read_bound(Section section) {
  Bound bound{};
  if (const auto metric = read_metric(section, false)) bound.metric = static_cast<Metric>(*metric);
  bound.at_least = section.find("at_most") == nullptr;
  if (!bound.at_least && section.find("at_least") != nullptr) {
    section.reject("at_most", "cannot stand beside at_least. Keep one.");
  }
  const std::string key = bound.at_least ? "at_least" : "at_most";
  bound.value = section.to_number(key, section.require(key), kFinite);
  bound.relative = section.flag("relative", false);
  section.finish();
  return bound;
}

StopRule read_stop(Section section) {
  const auto metric = read_metric(section, true);
  StopRule stop{.on_yield = metric == kMetricCount};
  if (metric && !stop.on_yield) stop.metric = static_cast<Metric>(*metric);
  stop.width = section.to_number("width", section.require("width"),
                                 {1e-9, 1, "a width above 0 and up to 1 (0.01 means 1%)"});
  section.finish();
  return stop;
}

SearchRule read_search(Section section) {
  SearchRule search{section.text("key")};
  if (const Json* yield = section.find("yield")) {
    search.yield =
        section.to_number("yield", *yield, {1e-9, 1 - 1e-9, "a share above 0 and below 1"});
  }
  section.finish();
  return search;
}

}  // namespace

Goals Goals::parse(Section& top) {
  Goals goals;
  if (top.find("bound") != nullptr) goals.bound = read_bound(top.table("bound"));
  if (top.find("stop") != nullptr) goals.stop = read_stop(top.table("stop"));
  if (top.find("search") != nullptr) goals.search = read_search(top.table("search"));
  if (!goals.bound && (goals.search || (goals.stop && goals.stop->on_yield))) {
    top.reject(goals.search ? "search" : "stop", "needs a [bound] table. Add one.");
  }
  if (goals.search && goals.stop) {
    top.reject("stop", "cannot stand beside [search], which stops each point by itself.");
  }
  return goals;
}

}  // namespace jostle
