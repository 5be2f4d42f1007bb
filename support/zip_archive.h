#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "support/files.h"

namespace jostle {

// The container of .pt2 and .npz files. Uncompressed members are read in place.
class ZipArchive {
 public:
  explicit ZipArchive(const MappedFile& file);

  static bool looks_like_one(Bytes bytes) { return as_text(bytes).starts_with("PK\3\4"); }

  std::vector<std::string> names() const;
  bool contains(const std::string& name) const { return members_.contains(name); }

  // Checked against the member's CRC, and valid as long as this archive and its file.
  Bytes read(const std::string& name);

 private:
  struct Member {
    Bytes stored;
    uint64_t size;
    uint64_t crc;
    bool deflated;
  };

  [[noreturn]] void damaged(const std::string& detail) const;

  const MappedFile& file_;
  std::map<std::string, Member> members_;
  std::deque<std::vector<std::byte>> inflated_;
};

}  // namespace jostle
