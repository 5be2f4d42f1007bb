#include "results/store.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "support/errors.h"

namespace jostle {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kApplicationId = 0x6a6f7374;  // "jost"

fs::path database_in(const fs::path& folder) { return folder / "results.sqlite"; }

// The columns that a row of trials and a row of baselines both have.
std::string score_columns(const RunRecord& record, const char* real = "", const char* blob = "") {
  std::string columns;
  for (const Metric metric : record.metrics) columns += concat(kMetrics[metric].name, real, ", ");
  return columns + "class_hits" + blob;
}

std::string score_parameters(const RunRecord& record) {
  return join(std::vector<char>(record.metrics.size() + 1, '?'));
}

std::string fault_columns(const RunRecord& record, bool typed = false) {
  if (record.fault_tensors.empty()) return "";
  return typed ? R"(, tensor TEXT, "index" INTEGER, bit INTEGER, old REAL, new REAL)"
               : R"(, tensor, "index", bit, old, new)";
}

Statement& with_scores(Statement& insert, const RunRecord& record, const TrialRow& row) {
  for (const Metric metric : record.metrics) insert.with(row.scores[metric]);
  return insert.with(std::as_bytes(std::span(row.class_hits)));
}

// Returns the column after them.
int read_scores(const Statement& query, int column, const RunRecord& record, TrialRow& row) {
  row.scores.fill(NAN);
  for (const Metric metric : record.metrics) row.scores[metric] = query.real(column++);
  const Bytes hits = query.blob(column);
  row.class_hits.assign(record.class_sizes.size(), 0);
  std::ranges::copy(hits.first(std::min(hits.size(), row.class_hits.size() * sizeof(uint32_t))),
                    reinterpret_cast<std::byte*>(row.class_hits.data()));
  return column + 1;
}

Database open_existing(const fs::path& folder, bool writable) {
  if (!StoreReader::exists_in(folder)) {
    refuse(folder.string(),
           ": there are no results here. Give the folder that 'jostle run' wrote.");
  }
  return {database_in(folder), writable};
}

fs::path made(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) refuse(folder.string(), ": cannot make this folder: ", error.message(), ".");
  return folder;
}

// The database appears under its name only once it is whole, so a kill leaves nothing half-made.
Database create(const fs::path& folder, const RunRecord& record) {
  require_no_results(folder);
  const fs::path partial = folder / "results.sqlite.partial";
  for (const char* leftover : {".partial", "-wal", "-shm"}) {
    fs::remove(database_in(folder).string() + leftover);
  }
  {
    const Database database(partial, true);
    const std::string scores = score_columns(record, " REAL", " BLOB");
    database.execute(concat(
        "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF; BEGIN; PRAGMA application_id = ",
        kApplicationId, "; PRAGMA user_version = ", kFormatVersion,
        "; CREATE TABLE run (record TEXT NOT NULL);",
        "CREATE TABLE devices (device INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);",
        "CREATE TABLE baselines (device INTEGER NOT NULL, baseline INTEGER NOT NULL, ", scores,
        ", PRIMARY KEY (device, baseline));",
        "CREATE TABLE spans (span INTEGER PRIMARY KEY, point INTEGER NOT NULL, ",
        "first INTEGER NOT NULL, count INTEGER NOT NULL, place TEXT NOT NULL);",
        "CREATE TABLE trials (point INTEGER NOT NULL, trial INTEGER NOT NULL, ",
        "device INTEGER NOT NULL, ", scores, fault_columns(record, true),
        ", PRIMARY KEY (point, trial)) WITHOUT ROWID;"));
    database.prepare("INSERT INTO run VALUES (?)").with(json_text(to_json(record))).step();
    database.execute("COMMIT");
  }
  fs::rename(partial, database_in(folder));
  return {database_in(folder), true};
}

}  // namespace

StoreReader::StoreReader(const fs::path& folder) : database_(open_existing(folder, false)) {
  read_record(folder);
}

bool StoreReader::exists_in(const fs::path& folder) {
  std::error_code unreadable;
  return fs::exists(database_in(folder), unreadable);
}

void StoreReader::read_record(const fs::path& folder) {
  const std::string path = database_in(folder).string();
  if (database_.integer("PRAGMA application_id") != kApplicationId) {
    refuse(path, ": jostle did not write this database. Use another folder.");
  }
  if (const int64_t version = database_.integer("PRAGMA user_version"); version != kFormatVersion) {
    refuse(path, ": it has format version ", version, ", and this jostle reads version ",
           kFormatVersion, ". Upgrade jostle.");
  }
  try {
    Statement query = database_.prepare("SELECT record FROM run");
    record_ = record_from(Json::parse(query.step() ? query.text(0) : ""));
  } catch (const Json::exception& error) {
    refuse(path, ": its record of the run is damaged (", error.what(), "). Restore the file.");
  }
}

std::vector<DeviceRecord> StoreReader::devices() const {
  std::vector<DeviceRecord> devices;
  Statement query = database_.prepare(
      concat("SELECT name, baseline, ", score_columns(record_),
             " FROM devices JOIN baselines USING (device) ORDER BY device, baseline"));
  while (query.step()) {
    if (query.integer(1) == 0 || devices.empty()) devices.emplace_back(query.text(0));
    read_scores(query, 2, record_, devices.back().baselines.emplace_back());
  }
  return devices;
}

uint64_t StoreReader::span_count() const {
  return database_.integer("SELECT max(span) FROM spans");
}

std::vector<StoredSpan> StoreReader::spans_after(uint64_t cursor, uint64_t enough_rows) const {
  Statement query = database_.prepare(
      "SELECT span, point, first, count, place FROM spans WHERE span > ? ORDER BY span");
  query.with(static_cast<int64_t>(std::min<uint64_t>(cursor, INT64_MAX)));
  const auto number = [&](int column) { return static_cast<uint32_t>(query.integer(column)); };
  std::vector<StoredSpan> spans;
  for (uint64_t rows = 0; rows < enough_rows && query.step(); rows += number(3))
    spans.push_back({number(0), {number(1), number(2), number(3)}, query.text(4)});
  return spans;
}

void StoreReader::for_each_row(const RowVisitor& visit, std::optional<TrialSpan> only) const {
  Statement query = database_.prepare(
      concat("SELECT point, trial, device, ", score_columns(record_), fault_columns(record_),
             " FROM trials", only ? " WHERE point = ? AND trial >= ? AND trial < ?" : "",
             " ORDER BY point, trial"));
  if (only)
    query.with(int64_t{only->point})
        .with(int64_t{only->first})
        .with(int64_t{only->first} + only->count);
  std::map<std::string, uint32_t> targets;
  for (const auto& name : record_.fault_tensors) targets.emplace(name, targets.size());
  TrialRow row{};
  while (query.step()) {
    row.point = static_cast<uint32_t>(query.integer(0));
    row.trial = static_cast<uint32_t>(query.integer(1));
    if (row.point >= record_.points.size()) fail("the store has a row of an unknown point");
    const int next = read_scores(query, 3, record_, row);
    row.fault.reset();
    if (const auto target = targets.empty() ? targets.end() : targets.find(query.text(next));
        target != targets.end()) {
      row.fault =
          Fault{target->second, static_cast<uint32_t>(query.integer(next + 1)),
                static_cast<uint32_t>(query.integer(next + 2)),
                static_cast<float>(query.real(next + 3)), static_cast<float>(query.real(next + 4))};
    }
    visit(row, query.integer(2));
  }
}

void require_no_results(const fs::path& folder) {
  for (const char* name : {"results.sqlite", "summary.json", "report.html"}) {
    if (fs::exists(folder / name))
      refuse((folder / name).string(), " is already there. Use another folder.");
  }
}

FolderLock::FolderLock(const fs::path& folder)
    : descriptor_(open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    refuse(folder.string(), ": cannot write here: ", std::generic_category().message(errno), ".");
  }
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0) {
    close(descriptor_);
    refuse(folder.string(), ": another run is writing here. Wait for it, or use another folder.");
  }
}

FolderLock::~FolderLock() { close(descriptor_); }

StoreWriter::StoreWriter(const fs::path& folder)
    : FolderLock(folder), StoreReader(open_existing(folder, true)) {
  read_record(folder);
}

StoreWriter::StoreWriter(const fs::path& folder, RunRecord record)
    : FolderLock(made(folder)), StoreReader(create(folder, record)) {
  record_ = std::move(record);
  unsynced_since_ = std::chrono::steady_clock::now();
}

StoreWriter::~StoreWriter() {
  try {
    // One plain file again, which can be copied alone and read from a read-only disk.
    if (writing_) database_.execute("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE");
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
    // A reader has it open. The rows are safe in the write-ahead log.
  }
}

void StoreWriter::begin_writing() {
  // Syncing guards against a power cut, not a kill. It would take longer than a short run does, and
  // a new store has nothing to lose in its first second.
  if (!std::exchange(writing_, true)) {
    database_.execute(concat("PRAGMA synchronous = ", unsynced_since_ ? "OFF" : "NORMAL"));
    // The log keeps readers from holding the writer up, which none can for long over a few rows.
    constexpr uint32_t kFewTrials = 16;
    if (record_.points.size() > 1 || record_.points.at(0).trials > kFewTrials)
      database_.execute("PRAGMA journal_mode = WAL");
  }
  if (unsynced_since_ &&
      std::chrono::steady_clock::now() - *unsynced_since_ > std::chrono::seconds(1)) {
    unsynced_since_.reset();
    database_.execute("PRAGMA synchronous = NORMAL; PRAGMA wal_checkpoint");
  }
}

void StoreWriter::update_record(RunRecord record) {
  begin_writing();
  database_.prepare("UPDATE run SET record = ?").with(json_text(to_json(record))).step();
  record_ = std::move(record);
}

size_t StoreWriter::add_device(const DeviceRecord& device) {
  const auto known = devices();
  const auto position = std::ranges::find(known, device.name, &DeviceRecord::name) - known.begin();
  if (position == std::ssize(known)) {
    begin_writing();
    Statement insert = database_.prepare(
        concat("INSERT INTO baselines VALUES (?, ?, ", score_parameters(record_), ")"));
    database_.transact([&] {
      database_.prepare("INSERT INTO devices VALUES (?, ?)")
          .with(position)
          .with(device.name)
          .step();
      for (int64_t baseline = 0; baseline < std::ssize(device.baselines); ++baseline) {
        with_scores(insert.with(position).with(baseline), record_, device.baselines[baseline])
            .step();
      }
    });
  }
  return position;
}

void StoreWriter::add_rows(const std::vector<TrialRow>& rows, size_t device,
                           const std::string& place) {
  if (rows.empty()) return;
  begin_writing();
  Statement insert =
      database_.prepare(concat("INSERT INTO trials VALUES (?, ?, ?, ", score_parameters(record_),
                               record_.fault_tensors.empty() ? ")" : ", ?, ?, ?, ?, ?)"));
  database_.transact([&] {
    database_.prepare("INSERT INTO spans VALUES (NULL, ?, ?, ?, ?)")
        .with(int64_t{rows[0].point})
        .with(int64_t{rows[0].trial})
        .with(std::ssize(rows))
        .with(place)
        .step();
    for (const TrialRow& row : rows) {
      insert.with(int64_t{row.point}).with(int64_t{row.trial}).with(static_cast<int64_t>(device));
      with_scores(insert, record_, row);
      if (const auto& fault = row.fault) {
        insert.with(record_.fault_tensors.at(fault->target))
            .with(int64_t{fault->index})
            .with(int64_t{fault->bit});
        insert.with(double{fault->before}).with(double{fault->after});
      }
      insert.step();
    }
  });
}

}  // namespace jostle
