// The service's commands, for callers that need know nothing of CAF, HTTP or LibTorch.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "actors/run.h"

namespace jostle {

// PEM files. With an authority, peers must show a certificate that it signed.
struct TlsFiles {
  std::string certificate;
  std::string key;
  std::string authority;
};

struct ServiceSettings {
  std::filesystem::path root;
  std::string address = "127.0.0.1";
  uint16_t http_port = 8470;  // 0: any free one
  std::optional<uint16_t> caf_port;
  TlsFiles tls;
  std::vector<std::string> devices;  // for studies that name none
  std::optional<uint64_t> memory;
  size_t most_running = 8;
  double patience = 30;  // seconds that outputs wait for a subscriber
};

inline std::filesystem::path token_file_in(const std::filesystem::path& root) {
  return root / "token";
}

// Returns after SIGTERM or SIGINT, with every finished trial stored.
void serve(ServiceSettings settings);

struct WorkerSettings {
  std::string server;  // host:port
  TlsFiles tls;
  std::vector<std::string> devices;
  std::filesystem::path cache;
  std::string name;
};

// Helps the server's jobs, and joins it again whenever it has been away.
[[noreturn]] void work_for(const WorkerSettings& settings);

struct SubmitSettings {
  std::string url = "http://127.0.0.1:8470";
  std::filesystem::path token_file;
  std::string authority;
  std::string key;
  bool detach = false;
  std::filesystem::path out;
};

// Uploads the files that the service lacks, and submits the study. Unless it detaches, it then
// follows the job to its end, and cancels it once `order.stop` is set. Results go to
// `settings.out`, if given.
JobOutcome submit(const JobOrder& order, const SubmitSettings& settings,
                  const std::function<void(const Progress&)>& on_progress);

}  // namespace jostle
