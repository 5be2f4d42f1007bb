// The subcommands. Each returns the exit status, or throws.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "results/gate.h"
#include "service/settings.h"

namespace jostle::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;

struct RunOptions {
  std::filesystem::path study;
  std::filesystem::path out;
  std::string shard = "0/1";
  bool events = false;
};
int run(const RunOptions& options);

struct SubmitOptions : SubmitSettings {
  std::filesystem::path study;
  std::filesystem::path root;
  bool events = false;
};
int submit_study(SubmitOptions options);

struct ReplayOptions {
  std::filesystem::path results;
  uint32_t point = 0;
  uint32_t trial = 0;
  std::filesystem::path weights;
  std::filesystem::path faults;
  std::filesystem::path outputs;
  std::filesystem::path model;
  std::string device = "cpu";
};
int replay(const ReplayOptions& options);

struct ExportOptions {
  std::filesystem::path results;
  bool per_class = false;
  bool places = false;
  std::vector<std::string> group_by;
};
int export_rows(const ExportOptions& options);

struct FoldersOptions {
  std::vector<std::filesystem::path> folders;
  std::filesystem::path out;
};
int merge(const FoldersOptions& options);
int report(const FoldersOptions& options);

struct CheckOptions : GateSettings {
  std::filesystem::path junit;
};
int check(const CheckOptions& options);

int inspect(const std::filesystem::path& model);

// Writes report.html into the folder, and prints the closing table.
void present(const Json& summary, const std::filesystem::path& folder);

}  // namespace jostle::cli
