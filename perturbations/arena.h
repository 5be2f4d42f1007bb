// Parameters of any length, such as a table's entries, in one block that is copied to each device.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "perturbations/portable.h"

namespace jostle {

template <class T>
struct Slice {
  uint64_t offset = 0;
  uint32_t size = 0;

  JOSTLE_HD const T* in(const std::byte* arena) const {
    return reinterpret_cast<const T*>(arena + offset);
  }
};

class Arena {
 public:
  // Equal lists are kept once, since most are the same at every sweep point.
  template <class T>
  Slice<T> keep(const std::vector<T>& items) {
    constexpr size_t kAlignment = 16;
    const auto* first = reinterpret_cast<const std::byte*>(items.data());
    const size_t size = items.size() * sizeof(T);
    const auto [kept, is_new] =
        offsets_.try_emplace({reinterpret_cast<const char*>(first), size}, bytes_.size());
    if (is_new) {
      bytes_.insert(bytes_.end(), first, first + size);
      bytes_.resize((bytes_.size() + kAlignment - 1) / kAlignment * kAlignment);
    }
    return {kept->second, static_cast<uint32_t>(items.size())};
  }

  const std::vector<std::byte>& bytes() const { return bytes_; }

 private:
  std::vector<std::byte> bytes_;
  std::map<std::string, uint64_t> offsets_;
};

}  // namespace jostle
