#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <fstream>
#include <iomanip>

#include "support/errors.h"

namespace jostle {
namespace {

std::string last_error() { return std::generic_category().message(errno); }

}  // namespace

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path_, error);
  if (error) refuse(path_.string(), ": cannot read it: ", error.message(), ". Check the path.");
  if (size == 0) refuse(path_.string(), ": the file is empty. Save or copy it again.");
  const int descriptor = open(path_.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) refuse(path_.string(), ": cannot read it: ", last_error(), ".");
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  close(descriptor);
  if (start == MAP_FAILED) fail(path_.string(), ": cannot map it: ", last_error(), ".");
  bytes_ = {static_cast<const std::byte*>(start), size};
}

MappedFile::~MappedFile() { munmap(const_cast<std::byte*>(bytes_.data()), bytes_.size()); }

std::string digest(Bytes bytes) {
  const XXH128_hash_t hash = XXH3_128bits(bytes.data(), bytes.size());
  return concat(std::hex, std::setfill('0'), std::setw(16), hash.high64, std::setw(16), hash.low64);
}

uint64_t stable_hash(std::string_view text, uint64_t seed) {
  return XXH3_64bits_withSeed(text.data(), text.size(), seed);
}

void write_atomically(const std::filesystem::path& path,
                      const std::function<void(std::ostream&)>& write) {
  const std::filesystem::path partial = concat(path.string(), ".", gettid(), ".partial");
  std::ofstream file(partial, std::ios::binary);
  if (!file) refuse(path.string(), ": cannot write it: ", last_error(), ". Choose another path.");
  try {
    write(file);
    file.close();
    if (!file) fail(path.string(), ": cannot write it: ", last_error(), ".");
    std::filesystem::rename(partial, path);
  } catch (...) {
    std::filesystem::remove(partial);
    throw;
  }
}

std::string_view part_of(const MappedFile& file, uint64_t offset) {
  constexpr size_t kPartBytes = 4 << 20;
  return as_text(file.bytes()).substr(std::min<uint64_t>(offset, file.bytes().size()), kPartBytes);
}

std::string stamp_of(const std::filesystem::path& path) {
  struct stat facts{};
  stat(path.c_str(), &facts);
  return concat(path.string(), " ", facts.st_ino, " ", facts.st_size, " ", facts.st_ctim.tv_sec,
                ".", facts.st_ctim.tv_nsec);
}

bool lies_under(const std::filesystem::path& path, const std::filesystem::path& folder) {
  std::error_code error;
  auto followed = std::filesystem::weakly_canonical(path, error);
  // Once more, because "absent/../link" is at first only tidied to "link".
  if (followed != path) followed = std::filesystem::weakly_canonical(followed, error);
  return !error && std::ranges::mismatch(folder, followed).in1 == folder.end();
}

ScratchFile::ScratchFile(const std::function<void(std::ostream&)>& write) {
  std::string pattern = std::filesystem::temp_directory_path() / "jostle-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr)
    fail(pattern, ": cannot make this folder: ", last_error(), ".");
  folder_ = pattern;
  write_atomically(path(), write);
}

ScratchFile::~ScratchFile() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

}  // namespace jostle
