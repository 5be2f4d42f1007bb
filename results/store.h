// A result folder's database. docs/results.md describes the format.
#pragma once

#include <chrono>

#include "results/record.h"
#include "results/sqlite.h"

namespace jostle {

inline constexpr int kFormatVersion = 1;

// A kind of device that rows were scored on, with its own clean run.
struct DeviceRecord {
  std::string name;
  std::vector<TrialRow> baselines;  // follow the record's

  const Scores& clean() const { return baselines.at(0).scores; }
};

// Rows that were stored together.
struct StoredSpan {
  uint64_t number;  // from 1, in the order that they came
  TrialSpan span;
  std::string place;  // where they ran
};

class StoreReader {
 public:
  explicit StoreReader(const std::filesystem::path& folder);

  static bool exists_in(const std::filesystem::path& folder);

  const RunRecord& record() const { return record_; }
  std::vector<DeviceRecord> devices() const;
  uint64_t span_count() const;
  // Those after number `cursor`, until they hold `enough_rows`.
  std::vector<StoredSpan> spans_after(uint64_t cursor, uint64_t enough_rows) const;

  // In order of point and trial. `device` is a position in devices().
  using RowVisitor = std::function<void(const TrialRow& row, size_t device)>;
  void for_each_row(const RowVisitor& visit, std::optional<TrialSpan> only = {}) const;

 protected:
  explicit StoreReader(Database database) : database_(std::move(database)) {}
  void read_record(const std::filesystem::path& folder);

  Database database_;
  RunRecord record_;
};

// Refuses a folder that holds any file of a result.
void require_no_results(const std::filesystem::path& folder);

// Holds a folder against every other writer, in this process or another, until it is destroyed.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder);
  FolderLock(const FolderLock&) = delete;
  FolderLock& operator=(const FolderLock&) = delete;
  ~FolderLock();

 private:
  int descriptor_;
};

class StoreWriter : private FolderLock, public StoreReader {
 public:
  // Opens what the folder holds, changing nothing yet.
  explicit StoreWriter(const std::filesystem::path& folder);
  // Starts a store where there is none.
  StoreWriter(const std::filesystem::path& folder, RunRecord record);
  StoreWriter(const StoreWriter&) = delete;
  StoreWriter& operator=(const StoreWriter&) = delete;
  ~StoreWriter();

  void update_record(RunRecord record);

  // Returns its position. A device of the same name is added once.
  size_t add_device(const DeviceRecord& device);

  // The rows are consecutive. They survive the process being killed once this returns.
  void add_rows(const std::vector<TrialRow>& rows, size_t device, const std::string& place);

 private:
  void begin_writing();

  bool writing_ = false;
  std::optional<std::chrono::steady_clock::time_point> unsynced_since_;
};

}  // namespace jostle
