#include "kernels/backend.h"

#include "support/errors.h"

namespace jostle {

std::vector<at::Device> find_devices(const std::vector<std::string>& names,
                                     const std::string& source) {
  if (names == std::vector<std::string>{"cpu"}) return {at::kCPU};
  std::vector<std::string> present;
  const int gpus = cuda_backend() != nullptr ? cuda_backend()->device_count() : 0;
  present.reserve(gpus + 1);
  for (int i = 0; i < gpus; ++i) present.push_back(concat("cuda:", i));
  present.emplace_back("cpu");
  if (names.empty()) return {at::Device(present.front())};

  std::vector<at::Device> devices;
  for (const auto& name : names) {
    const std::string full = name == "cuda" ? "cuda:0" : name;
    if (std::ranges::find(present, full) == present.end()) {
      refuse(source, " names '", name, "', which is not there. Choose from: ", join(present), ".");
    }
    if (std::ranges::find(devices, at::Device(full)) != devices.end()) {
      refuse(source, " names '", full, "' twice. Raise run.streams instead.");
    }
    devices.emplace_back(full);
  }
  return devices;
}

bool has_storage(at::ScalarType type) {
  return type == at::kFloat || type == at::kHalf || type == at::kBFloat16;
}

Storage storage_of(at::ScalarType type) {
  if (!has_storage(type)) fail("no kernel reads ", type, "; expected Float, Half or BFloat16.");
  return type == at::kFloat ? Storage::kFp32 : type == at::kHalf ? Storage::kFp16 : Storage::kBf16;
}

}  // namespace jostle
