// The subcommands. Each returns the exit status, or throws.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace jostle::cli {

inline constexpr int kDone = 0;
inline constexpr int kFailed = 1;
inline constexpr int kBadInput = 2;

struct RunOptions {
  std::filesystem::path study;
  std::filesystem::path out;
};
int run(const RunOptions& options);

struct ReplayOptions {
  std::filesystem::path results;
  uint32_t point = 0;
  uint32_t trial = 0;
  std::filesystem::path weights;
  std::filesystem::path faults;
  std::filesystem::path model;
  std::string device = "cpu";
};
int replay(const ReplayOptions& options);

struct ExportOptions {
  std::filesystem::path results;
  bool per_class = false;
  std::vector<std::string> group_by;
};
int export_rows(const ExportOptions& options);

int inspect(const std::filesystem::path& model);

}  // namespace jostle::cli
