#include "support/zip_archive.h"

#include <libdeflate.h>
#include <minizip/unzip.h>

#include <array>
#include <memory>

#include "support/errors.h"

namespace jostle {

ZipArchive::ZipArchive(const MappedFile& file) : file_(file) {
  const std::unique_ptr<void, decltype(&unzClose)> zip(unzOpen64(file.path().c_str()), unzClose);
  if (!zip) damaged("it has no zip directory");
  for (int status = unzGoToFirstFile(zip.get()); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip.get())) {
    unz_file_info64 info{};
    std::array<char, 4096> name{};
    if (status != UNZ_OK ||
        unzGetCurrentFileInfo64(zip.get(), &info, name.data(), name.size() - 1, nullptr, 0, nullptr,
                                0) != UNZ_OK ||
        unzOpenCurrentFile2(zip.get(), nullptr, nullptr, /*raw=*/1) != UNZ_OK) {
      damaged("its zip directory cannot be read");
    }
    const uint64_t start = unzGetCurrentFileZStreamPos64(zip.get());
    unzCloseCurrentFile(zip.get());
    const Bytes all = file.bytes();
    if (start > all.size() || info.compressed_size > all.size() - start) {
      damaged(concat(name.data(), " ends past the end of the file"));
    }
    members_[name.data()] = {all.subspan(start, info.compressed_size), info.uncompressed_size,
                             info.crc, info.compression_method != 0};
  }
}

std::vector<std::string> ZipArchive::names() const {
  std::vector<std::string> names;
  names.reserve(members_.size());
  for (const auto& [name, member] : members_) names.push_back(name);
  return names;
}

Bytes ZipArchive::read(const std::string& name) {
  const auto found = members_.find(name);
  if (found == members_.end()) damaged(name + " is missing");
  const Member& member = found->second;
  Bytes content = member.stored;
  if (member.deflated) {
    constexpr uint64_t kHighestDeflateRatio = 1032;
    if (member.size / kHighestDeflateRatio > content.size()) damaged(name + " claims a false size");
    auto& inflated = inflated_.emplace_back(member.size);
    const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)>
        inflater(libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
    if (libdeflate_deflate_decompress(inflater.get(), content.data(), content.size(),
                                      inflated.data(), inflated.size(),
                                      nullptr) != LIBDEFLATE_SUCCESS) {
      damaged(name + " cannot be decompressed");
    }
    content = inflated;
  }
  if (libdeflate_crc32(0, content.data(), content.size()) != member.crc) {
    damaged(name + " fails its checksum");
  }
  return content;
}

void ZipArchive::damaged(const std::string& detail) const {
  refuse(file_.path().string(), ": the file is truncated or damaged (", detail,
         "). Save or copy it again.");
}

}  // namespace jostle
