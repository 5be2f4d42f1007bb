#pragma once

#include "client/jostle/service.h"
#include "results/store.h"

namespace jostle {

inline constexpr size_t kLargestSubmission = 1 << 20;

// What must outlast the process.
struct JournalEntry {
  api::JobStatus status;
  std::string key;
  std::string digest;  // of the study, to tell a retry from another use of its key
  bool outputs = false;
  bool suspect = false;  // it was running when the GPU failed
};

// The accepted jobs, each in a folder beside its results. One service holds it at a time.
class Journal {
 public:
  explicit Journal(const std::filesystem::path& root);

  std::filesystem::path folder_of(uint64_t job) const { return folder_ / std::to_string(job); }
  void accept(const JournalEntry& entry, const std::string& study) const;
  void save(const JournalEntry& entry) const;
  std::string study_of(uint64_t job) const;

  // Any thread may call this, just before the process ends.
  void record_fatal_error(const std::string& message) const;
  // Every job, with those that were running queued again. After a fatal error they become suspects,
  // and one that was a suspect already, and so ran alone, fails.
  std::vector<JournalEntry> recover() const;

 private:
  std::filesystem::path folder_;
  FolderLock lock_;
};

}  // namespace jostle
