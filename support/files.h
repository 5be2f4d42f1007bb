#pragma once

#include <cstddef>
#include <filesystem>
#include <functional>
#include <ostream>
#include <span>
#include <string>
#include <string_view>

namespace jostle {

using Bytes = std::span<const std::byte>;

inline std::string_view as_text(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

// A user's file, mapped read-only.
class MappedFile {
 public:
  explicit MappedFile(std::filesystem::path path);
  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  const std::filesystem::path& path() const { return path_; }
  Bytes bytes() const { return bytes_; }

 private:
  std::filesystem::path path_;
  Bytes bytes_;
};

// XXH3-128 in hexadecimal. It tells files apart; it is no defence against forgery.
std::string digest(Bytes bytes);

// A 64-bit hash that is the same in every release, since generator keys come from it.
uint64_t stable_hash(std::string_view text, uint64_t seed);

// Readers see the old file or the whole new one, never a part.
void write_atomically(const std::filesystem::path& path,
                      const std::function<void(std::ostream&)>& write);

// As much from `offset` on as one message should carry.
std::string_view part_of(const MappedFile& file, uint64_t offset);

// Changes whenever the file does.
std::string stamp_of(const std::filesystem::path& path);

// With every link followed. `folder` has none.
bool lies_under(const std::filesystem::path& path, const std::filesystem::path& folder);

// A private temporary file, which goes when this does.
class ScratchFile {
 public:
  explicit ScratchFile(const std::function<void(std::ostream&)>& write);
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;
  ~ScratchFile();

  std::filesystem::path path() const { return folder_ / "file"; }

 private:
  std::filesystem::path folder_;
};

}  // namespace jostle
