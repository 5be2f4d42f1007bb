#include "results/csv_export.h"

#include "support/csv.h"
#include "support/errors.h"

namespace jostle {
namespace {

std::string cell_of(const Json& value) {
  if (value.is_string()) return csv_text(value.get<std::string>());
  return value.is_number_float() ? number_text(value.get<double>()) : json_text(value);
}

// The columns that say which trial a row is about.
class TrialCells {
 public:
  explicit TrialCells(const RunRecord& record) {
    for (const auto& column : record.columns) header_ += "," + csv_text(column);
    for (const auto& point : record.points) {
      std::string& cells = swept_.emplace_back();
      for (const Json& value : point.values) cells += "," + cell_of(value);
    }
  }

  const std::string& header() const { return header_; }
  std::string of(const TrialRow& row) const {
    return std::to_string(row.point) + "," + std::to_string(row.trial) + swept_[row.point];
  }

 private:
  std::string header_ = "point,trial";
  std::vector<std::string> swept_;
};

}  // namespace

void export_trials(const StoreReader& store, std::ostream& out) {
  const RunRecord& record = store.record();
  const TrialCells trial_cells(record);
  std::vector<std::pair<Metric, bool>> columns;  // and whether this study has it
  out << trial_cells.header();
  for (int i = 0; i < kMetricCount; ++i) {
    const auto metric = static_cast<Metric>(i);
    if (metric > kLastContractMetric && !record.has(metric)) continue;
    columns.emplace_back(metric, record.has(metric));
    out << ',' << kMetrics[metric].name;
  }
  out << ",device\n";
  std::vector<std::string> devices;
  store.for_each_row([&](const TrialRow& row, size_t device) {
    // A run that is still going can add a device at any time.
    if (device >= devices.size()) {
      devices.clear();
      for (const auto& known : store.devices()) devices.push_back(csv_text(known.name));
    }
    std::string line = trial_cells.of(row);
    for (const auto& [metric, present] : columns) {
      line += ',';
      if (!present) continue;
      const double score = row.scores[metric];
      line += metric == kChanged ? std::to_string(std::llround(score)) : number_text(score);
    }
    out << line << ',' << devices.at(device) << '\n';
  });
}

void export_classes(const StoreReader& store, std::ostream& out) {
  const auto& sizes = store.record().class_sizes;
  if (sizes.empty())
    refuse("this run kept no scores per class. Run it with score.per_class = true.");
  const TrialCells trial_cells(store.record());
  out << trial_cells.header() << ",class,samples,top1\n";
  store.for_each_row([&](const TrialRow& row, size_t /*device*/) {
    const std::string trial = trial_cells.of(row);
    for (size_t label = 0; label < sizes.size(); ++label) {
      if (sizes[label] == 0) continue;
      out << trial << ',' << label << ',' << sizes[label] << ','
          << number_text(row.class_hits[label] / static_cast<double>(sizes[label])) << '\n';
    }
  });
}

}  // namespace jostle
