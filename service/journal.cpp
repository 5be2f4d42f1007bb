#include "service/journal.h"

#include <fstream>

#include "support/errors.h"
#include "support/log.h"

namespace jostle {

namespace {

std::filesystem::path with_folder_made(const std::filesystem::path& folder) {
  std::error_code reported_by_the_lock;
  std::filesystem::create_directories(folder, reported_by_the_lock);
  return folder;
}

void write_text(const std::filesystem::path& path, const std::string& text) {
  write_atomically(path, [&](std::ostream& out) { out << text; });
}

std::string read_text(const std::filesystem::path& path) {
  return std::string(as_text(MappedFile(path).bytes()));
}

JournalEntry read_entry(const std::filesystem::path& path) {
  // A full disk can leave the last line unfinished.
  Json json;
  std::ifstream lines(path);
  for (std::string line; std::getline(lines, line);) {
    if (Json::accept(line)) json = Json::parse(line);
  }

  return {{json.at("id"), json.at("state"), json.at("done"), json.at("total"),
           json.at("trials_per_second"), json.at("error")},
          json.at("key"),
          json.at("digest"),
          json.at("outputs"),
          json.at("suspect")};
}

}  // namespace

Journal::Journal(const std::filesystem::path& root)
    : folder_(root / "jobs"), lock_(with_folder_made(folder_)) {}

void Journal::accept(const JournalEntry& entry, const std::string& study) const {
  std::filesystem::create_directory(folder_of(entry.status.id));
  write_text(folder_of(entry.status.id) / "study", study);
  save(entry);
}

void Journal::save(const JournalEntry& entry) const {
  const api::JobStatus& status = entry.status;
  // Appending is several times quicker than replacing a file.
  std::ofstream file(folder_of(status.id) / "states.jsonl", std::ios::app);
  file << '\n'
       << json_text({{"id", status.id},
                     {"state", status.state},
                     {"done", status.done},
                     {"total", status.total},
                     {"trials_per_second", status.trials_per_second},
                     {"error", status.error},
                     {"key", entry.key},
                     {"digest", entry.digest},
                     {"outputs", entry.outputs},
                     {"suspect", entry.suspect}});
  if (!file.flush())
    fail(folder_of(status.id).string(), ": cannot record the job. Free some disk space.");
}

std::string Journal::study_of(uint64_t job) const { return read_text(folder_of(job) / "study"); }

void Journal::record_fatal_error(const std::string& message) const {
  write_text(folder_ / "fatal", message);
}

std::vector<JournalEntry> Journal::recover() const {
  const std::filesystem::path fatal = folder_ / "fatal";
  const std::string fatal_error = std::filesystem::exists(fatal) ? read_text(fatal) : "";
  std::vector<JournalEntry> entries;
  for (const auto& folder : std::filesystem::directory_iterator(folder_)) {
    const auto id = parse_number(folder.path().filename().string());
    if (!id) continue;
    JournalEntry& entry = entries.emplace_back();
    try {
      entry = read_entry(folder.path() / "states.jsonl");
    } catch (const std::exception& error) {
      entry.status = {static_cast<uint64_t>(*id),
                      "failed",
                      0,
                      0,
                      0,
                      concat("its record is missing or damaged: ", error.what())};
    }
    if (entry.status.state != "running") continue;
    entry.status.state = "queued";
    if (!fatal_error.empty() && std::exchange(entry.suspect, true)) {
      entry.status.state = "failed";
      entry.status.error = "it made the GPU fail, also when it ran alone: " + fatal_error;
    }
    save(entry);
  }
  std::filesystem::remove(fatal);
  return entries;
}

}  // namespace jostle
