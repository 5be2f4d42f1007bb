#include "results/csv_export.h"

#include <ostream>

#include "results/findings.h"
#include "support/csv.h"
#include "support/errors.h"

namespace jostle {
namespace {

std::string cell_of(const Json& value) {
  if (value.is_string()) return csv_text(value.get<std::string>());
  return value.is_number_float() ? number_text(value.get<double>()) : json_text(value);
}

std::string score_cell(Metric metric, double score) {
  return metric == kChanged || metric == kChangedActivations ? std::to_string(std::llround(score))
                                                             : number_text(score);
}

// The columns that say which trial a row is about, and which fault it had.
class Keys {
 public:
  explicit Keys(const RunRecord& record) : record_(record), names_{"point", "trial"} {
    names_.insert(names_.end(), record.columns.begin(), record.columns.end());
    leading_ = names_.size();
    for (const auto& point : record.points) {
      auto& cells = swept_.emplace_back();
      for (const Json& value : point.values) cells.push_back(cell_of(value));
    }
    for (const char* name : {"tensor", "index", "bit", "old", "new"}) {
      // A scanned tensor or bit has its column already.
      if (!record.fault_tensors.empty() && std::ranges::count(names_, name) == 0)
        names_.emplace_back(name);
    }
  }

  const std::vector<std::string>& names() const { return names_; }
  size_t leading() const { return leading_; }

  std::string cell(const TrialRow& row, size_t key) const {
    if (key < 2) return std::to_string(key == 0 ? row.point : row.trial);
    if (key < leading_) return swept_[row.point][key - 2];
    if (!row.fault) return "";
    const std::string& name = names_[key];
    if (name == "tensor") return csv_text(record_.fault_tensors.at(row.fault->target));
    if (name == "index" || name == "bit")
      return std::to_string(name == "bit" ? row.fault->bit : row.fault->index);
    return number_text(name == "old" ? row.fault->before : row.fault->after);
  }

  // Each cell is followed by a comma.
  std::string header(size_t begin, size_t end) const {
    std::string text;
    for (size_t key = begin; key < end; ++key) text += csv_text(names_[key]) + ',';
    return text;
  }

  std::string cells(const TrialRow& row, size_t begin, size_t end) const {
    std::string text;
    for (size_t key = begin; key < end; ++key) text += cell(row, key) + ',';
    return text;
  }

 private:
  const RunRecord& record_;
  std::vector<std::string> names_;
  size_t leading_;
  std::vector<std::vector<std::string>> swept_;
};

// A run that is still going can add a device at any time.
const DeviceRecord& device_at(size_t position, std::vector<DeviceRecord>& known,
                              const StoreReader& store) {
  if (position >= known.size()) known = store.devices();
  return known.at(position);
}

struct Group {
  std::string cells;
  uint64_t trials = 0;
  Scores sums{};
  double worst = 0;
  uint64_t meeting_bound = 0;
};

}  // namespace

void export_trials(const StoreReader& store, std::ostream& out, bool places) {
  const RunRecord& record = store.record();
  const Keys keys(record);
  std::vector<std::pair<Metric, bool>> columns;  // and whether this study has it
  out << keys.header(0, keys.leading());
  for (int i = 0; i < kMetricCount; ++i) {
    const auto metric = static_cast<Metric>(i);
    if (metric > kLastContractMetric && !record.has(metric)) continue;
    columns.emplace_back(metric, record.has(metric));
    out << kMetrics[metric].name << ',';
  }
  out << keys.header(keys.leading(), keys.names().size())
      << (places ? "device,place\n" : "device\n");
  std::map<std::pair<uint32_t, uint32_t>, std::string> place_from;
  const auto place_of = [&](const TrialRow& row) {
    return std::prev(place_from.upper_bound({row.point, row.trial}))->second;
  };

  std::vector<DeviceRecord> devices;
  store.for_each_row([&](const TrialRow& row, size_t device) {
    // Read here, where they are of the same moment as the rows.
    if (places && place_from.empty()) {
      for (const auto& [number, span, place] : store.spans_after(0, INT64_MAX))
        place_from[{span.point, span.first}] = place;
    }
    std::string line = keys.cells(row, 0, keys.leading());
    for (const auto& [metric, present] : columns)
      line += (present ? score_cell(metric, row.scores[metric]) : "") + ',';
    out << line << keys.cells(row, keys.leading(), keys.names().size())
        << csv_text(device_at(device, devices, store).name)
        << (places ? ',' + csv_text(place_of(row)) : "") << '\n';
  });
}

void export_classes(const StoreReader& store, std::ostream& out) {
  const auto& sizes = store.record().class_sizes;
  if (sizes.empty())
    refuse("this run kept no scores per class. Run it with score.per_class = true.");
  const Keys keys(store.record());
  out << keys.header(0, keys.leading()) << "class,samples,top1\n";
  store.for_each_row([&](const TrialRow& row, size_t /*device*/) {
    const std::string trial = keys.cells(row, 0, keys.leading());
    for (size_t label = 0; label < sizes.size(); ++label) {
      if (sizes[label] == 0) continue;
      out << trial << label << ',' << sizes[label] << ','
          << number_text(row.class_hits[label] / static_cast<double>(sizes[label])) << '\n';
    }
  });
}

void export_groups(const StoreReader& store, const std::vector<std::string>& by,
                   std::ostream& out) {
  const RunRecord& record = store.record();
  const Keys keys(record);
  std::vector<size_t> chosen;
  for (const auto& name : by) {
    chosen.push_back(std::ranges::find(keys.names(), name) - keys.names().begin());
    if (chosen.back() == keys.names().size())
      refuse("these results have no column '", name, "' to group by.",
             suggestion(name, keys.names()));
  }

  const Metric headline = record.headline();
  const auto bound = goals_of(record, "the stored study").bound;
  std::vector<DeviceRecord> devices;
  std::unordered_map<std::string, size_t> positions;
  std::vector<Group> groups;
  store.for_each_row([&](const TrialRow& row, size_t device) {
    std::string cells;
    for (const size_t key : chosen) cells += keys.cell(row, key) + ',';
    const auto [position, is_new] = positions.try_emplace(cells, groups.size());
    if (is_new) groups.push_back({.cells = cells, .worst = row.scores[headline]});
    Group& group = groups[position->second];
    ++group.trials;
    for (const Metric metric : record.metrics) group.sums[metric] += row.scores[metric];
    if (harm_of(headline, row.scores[headline]) > harm_of(headline, group.worst))
      group.worst = row.scores[headline];
    if (bound && bound->is_met_by(row.scores, device_at(device, devices, store).clean()))
      ++group.meeting_bound;
  });

  const auto mean = [](const Group& group, double sum) {
    return sum / static_cast<double>(group.trials);
  };
  std::ranges::stable_sort(groups, std::greater{}, [&](const Group& group) {
    return harm_of(headline, mean(group, group.sums[headline]));
  });
  for (const size_t key : chosen) out << keys.header(key, key + 1);
  out << "trials";
  for (const Metric metric : record.metrics) out << ',' << kMetrics[metric].name;
  out << ",worst_" << kMetrics[headline].name << (bound ? ",yield\n" : "\n");
  for (const Group& group : groups) {
    out << group.cells << group.trials;
    for (const Metric metric : record.metrics)
      out << ',' << number_text(mean(group, group.sums[metric]));
    out << ',' << number_text(group.worst);
    out << (bound ? ',' + number_text(mean(group, static_cast<double>(group.meeting_bound))) : "")
        << '\n';
  }
}

}  // namespace jostle
