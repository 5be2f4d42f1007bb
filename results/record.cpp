#include "results/record.h"

#include <iomanip>

#include "support/errors.h"

namespace jostle {
namespace {

Precision precision_named(const std::string& name) {
  const auto found = std::ranges::find(precision_names(), name);
  if (found == precision_names().end()) fail("unknown precision '", name, "' in the stored record");
  return static_cast<Precision>(found - precision_names().begin());
}

Json to_json(const RunRecord::Source& source) {
  return {{"path", source.path}, {"hash", source.hash}};
}

}  // namespace

bool RunRecord::has(Metric metric) const { return std::ranges::count(metrics, metric) != 0; }

size_t RunRecord::column_of(const std::string& name) const {
  return std::ranges::find(columns, name) - columns.begin();
}

Json RunRecord::values_at(uint32_t point, size_t left_out) const {
  Json values = Json::object();
  for (size_t column = 0; column < columns.size(); ++column) {
    if (column != left_out) values[columns[column]] = points[point].values[column];
  }
  return values;
}

Metric RunRecord::headline() const {
  for (const Metric metric : {kPerplexity, kTop1, kLoss, kMismatch, kLogitError}) {
    if (has(metric)) return metric;
  }
  return kNonfinite;
}

Json to_json(const RunRecord& record) {
  Json metrics = Json::array();
  for (const Metric metric : record.metrics) metrics.push_back(kMetrics[metric].name);
  Json points = Json::array();
  for (const auto& point : record.points) {
    points.push_back({{"values", point.values},
                      {"trials", point.trials},
                      {"baseline", point.baseline},
                      {"random", point.random},
                      {"complete", point.complete}});
  }
  const Plan& plan = record.plan;
  return {{"study", record.study},
          {"folder", record.folder},
          {"identity", record.identity},

          {"model", to_json(record.model)},
          {"data", to_json(record.data)},
          {"output", record.output},
          {"plan",
           {{"precision", name_of(plan.precision)},
            {"rewrites", plan.rewrites},
            {"folding", plan.folding},
            {"batch", plan.batch},
            {"threads", plan.threads},
            {"lockstep", plan.lockstep}}},
          {"shard", {{"index", record.shard.index}, {"count", record.shard.count}}},
          {"versions", record.versions},
          {"samples", record.samples},
          {"targets", {{"tensors", record.target_tensors}, {"weights", record.target_weights}}},
          {"metrics", metrics},
          {"class_sizes", record.class_sizes},
          {"columns", record.columns},
          {"scanned", record.scanned},
          {"points", points},
          {"baselines", record.baselines},
          {"fault_tensors", record.fault_tensors}};
}

RunRecord record_from(const Json& json) {
  RunRecord record;
  record.study = json.at("study");
  record.folder = json.at("folder");
  record.identity = json.at("identity");

  record.model = {json.at("model").at("path"), json.at("model").at("hash")};
  record.data = {json.at("data").at("path"), json.at("data").at("hash")};
  record.output = json.at("output");
  const Json& plan = json.at("plan");
  record.plan = {precision_named(plan.at("precision")),
                 plan.at("rewrites"),
                 plan.at("folding"),
                 plan.at("batch"),
                 plan.at("threads"),
                 plan.at("lockstep")};
  record.shard = {json.at("shard").at("index"), json.at("shard").at("count")};
  record.versions = json.at("versions");
  record.samples = json.at("samples");
  record.target_tensors = json.at("targets").at("tensors");
  record.target_weights = json.at("targets").at("weights");
  for (const Json& name : json.at("metrics")) {
    record.metrics.push_back(metric_named(name.get<std::string>()).value());
  }
  json.at("class_sizes").get_to(record.class_sizes);
  json.at("columns").get_to(record.columns);
  json.at("scanned").get_to(record.scanned);
  json.at("baselines").get_to(record.baselines);
  json.at("fault_tensors").get_to(record.fault_tensors);
  for (const Json& point : json.at("points")) {
    record.points.push_back({point.at("values"), point.at("trials"), point.at("baseline"),
                             point.at("random"), point.at("complete")});
  }
  return record;
}

Json scores_to_json(const Scores& scores, const std::vector<Metric>& metrics) {
  Json json = Json::object();
  for (const Metric metric : metrics) json[kMetrics[metric].name] = json_number(scores[metric]);
  return json;
}

std::optional<std::string> difference(const RunRecord& a, const RunRecord& b) {
  if (a.model.hash != b.model.hash) return "model";
  if (a.data.hash != b.data.hash) return "data set";
  for (const Json& change : Json::diff(a.identity, b.identity)) {
    return concat("study (they differ at ", change.at("path").get<std::string>(), ")");
  }
  if (a.output != b.output) return "model output";
  if (a.plan.precision != b.plan.precision) {
    return concat("precision (", name_of(a.plan.precision), ", not ", name_of(b.plan.precision),
                  ")");
  }
  if (a.plan.rewrites != b.plan.rewrites) return "setting of run.rewrites";
  return std::nullopt;
}

Study study_of(const RunRecord& record, const std::string& source, bool needs_data) {
  Json document = record.study;
  if (!needs_data && (document["data"].contains("preset") || document["data"].contains("mean")))
    document["data"] = {{"path", record.model.path}};
  return parse_study(document, {record.folder}, source);
}

void require_same_run(const RunRecord& stored, const RunRecord& wanted, const std::string& folder) {
  if (const auto other = difference(stored, wanted))
    refuse(folder, " holds results for a different ", *other, ". Use another folder.");
}

std::string value_text(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  return value.is_number_float() ? concat(std::setprecision(5), value.get<double>()) : value.dump();
}

std::string place_text(const Json& values) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : values.items()) parts.push_back(key + " " + value_text(value));
  return parts.empty() ? "" : " at " + join(parts);
}

}  // namespace jostle
