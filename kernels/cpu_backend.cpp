#include <ATen/Parallel.h>
#include <c10/core/InferenceMode.h>
#include <malloc.h>
#include <sched.h>

#include <fstream>

#include "kernels/backend.h"
#include "kernels/launches.h"

namespace jostle {
namespace {

// What follows the colon on the first line of a /proc file that starts with `label`.
std::string system_fact(const char* file, std::string_view label) {
  std::ifstream lines(file);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(label)) return line.substr(line.find(':') + 2);
  }
  return "";
}

class CpuStream final : public Stream {
 public:
  explicit CpuStream(int threads) {
    // A thread's first parallel call resets it to the process's latest setting: once inside
    // LibTorch, and once in the code that its headers inline here. Both must be over by now.
    at::get_num_threads();
    at::internal::lazy_init_num_threads();
    at::set_num_threads(threads);
  }

 private:
  c10::InferenceMode inference_;
};

class CpuBackend final : public Backend {
 public:
  // By default, malloc returns each freed activation to the kernel, which clears it for the next.
  CpuBackend() {
    constexpr int kMiB = 1 << 20;
    mallopt(M_MMAP_THRESHOLD, 32 * kMiB);
    mallopt(M_TOP_PAD, 64 * kMiB);
  }

  int device_count() const override { return 1; }

  std::string device_name(at::Device /*device*/) const override {
    return "CPU " + system_fact("/proc/cpuinfo", "model name");
  }

  uint64_t free_memory(at::Device /*device*/) const override {
    const uint64_t available = std::stoull(system_fact("/proc/meminfo", "MemAvailable")) * 1024;
    uint64_t container_limit = 0;
    return std::ifstream("/sys/fs/cgroup/memory.max") >> container_limit
               ? std::min(available, container_limit)
               : available;
  }

  std::unique_ptr<Stream> open_stream(at::Device /*device*/,
                                      const StreamOptions& options) const override {
    return std::make_unique<CpuStream>(options.threads);
  }

  const Launches& launches() const override { return cpu_launches(); }
};

}  // namespace

const Backend& cpu_backend() {
  static const CpuBackend backend;
  return backend;
}

int cpu_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof(allowed), &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

}  // namespace jostle
