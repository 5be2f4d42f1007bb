#include "results/merge.h"

#include <deque>
#include <set>

#include "results/agenda.h"
#include "results/store.h"
#include "support/errors.h"

namespace jostle {

namespace {

using Shards = std::deque<StoreReader>;

void require_one_study(const Shards& shards, const std::vector<std::filesystem::path>& folders) {
  const RunRecord& first = shards[0].record();
  std::map<uint32_t, size_t> given;
  for (size_t i = 0; i < shards.size(); ++i) {
    const RunRecord& record = shards[i].record();
    auto other = difference(first, record);
    if (!other && !std::ranges::equal(first.points, record.points, {}, &RunRecord::Point::trials,
                                      &RunRecord::Point::trials))
      other = "number of trials";
    if (!other && first.shard.count != record.shard.count) other = "number of shards";
    if (!other &&
        (first.plan.batch != record.plan.batch || first.plan.lockstep != record.plan.lockstep))
      other = "run.batch or run.lockstep";
    if (other)
      refuse(folders[i].string(), " and ", folders[0].string(), " hold results for a different ",
             *other, ", so they cannot be merged.");
    if (const auto [earlier, is_new] = given.emplace(record.shard.index, i); !is_new) {
      refuse(folders[i].string(), " and ", folders[earlier->second].string(), " are both shard ",
             record.shard.index, "/", record.shard.count, ". Give each once.");
    }
  }
  std::vector<std::string> missing;
  for (uint32_t index = 0; index < first.shard.count; ++index) {
    if (!given.contains(index)) missing.push_back(concat(index, "/", first.shard.count));
  }
  if (!missing.empty())
    refuse("these shards are missing: ", join(missing),
           ". Run them with --shard, and give their folders too.");
}

void require_finished(const StoreReader& shard, const std::filesystem::path& folder) {
  Schedule schedule(agenda_of(shard.record(), {}, shard.record().shard));
  shard.for_each_row([&](const TrialRow& row, size_t /*device*/) { schedule.record(row); });
  if (schedule.finished()) return;
  refuse(folder.string(), ": shard ", shard.record().shard.index, "/", shard.record().shard.count,
         " has ", count_text(schedule.done()), " of its ", counted(schedule.total(), "trial"),
         ". Run it again to finish it.");
}

}  // namespace

void merge_shards(const std::vector<std::filesystem::path>& folders,
                  const std::filesystem::path& out) {
  const Shards shards(folders.begin(), folders.end());
  require_one_study(shards, folders);
  for (size_t i = 0; i < shards.size(); ++i) require_finished(shards[i], folders[i]);

  RunRecord record = shards[0].record();
  record.shard = {};
  StoreWriter merged(out, record);
  for (const StoreReader& shard : shards) {
    std::vector<size_t> devices;
    for (const DeviceRecord& device : shard.devices()) devices.push_back(merged.add_device(device));
    for (const StoredSpan& stored : shard.spans_after(0, INT64_MAX)) {
      // A shard whose trials were raised also holds some that are now another's.
      const auto [first, end] =
          shard.record().shard.share_of(stored.span.point, record.points[stored.span.point].trials);
      std::vector<TrialRow> rows;
      size_t device = 0;
      shard.for_each_row(
          [&](const TrialRow& row, size_t its_device) {
            if (row.trial >= first && row.trial < end) rows.push_back(row);
            device = its_device;
          },
          stored.span);
      merged.add_rows(rows, devices.at(device), stored.place);
    }
  }
}

}  // namespace jostle
