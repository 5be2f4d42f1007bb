#include "data/numpy_files.h"

#include "support/errors.h"
#include "support/zip_archive.h"

namespace jostle {
namespace {

// In a header such as {'descr': '<f4', 'shape': (2, 3), }, what follows `key` up to any of `ends`.
std::string_view field(std::string_view header, std::string_view key, const char* ends) {
  const size_t named = header.find(key);
  const size_t start = named == std::string_view::npos
                           ? named
                           : header.find_first_not_of(":'\" (", named + key.size());
  if (start == std::string_view::npos) return "?";
  return header.substr(start, header.find_first_of(ends, start) - start);
}

Array parse_npy(Bytes bytes, std::string origin, std::shared_ptr<const void> owner) {
  Array array{.origin = std::move(origin), .owner = std::move(owner)};
  const auto damaged = [&] {
    refuse(array.origin, " has a truncated or damaged header. Save it again with numpy.save.");
  };
  constexpr size_t kLengthAt = 8;
  if (!looks_like_npy(bytes) || bytes.size() < kLengthAt + 4) damaged();
  const size_t length_bytes = bytes[6] == std::byte{1} ? 2 : 4;
  uint32_t length = 0;
  std::memcpy(&length, &bytes[kLengthAt], length_bytes);
  bytes = bytes.subspan(kLengthAt + length_bytes);
  if (length > bytes.size()) damaged();
  const std::string_view header = as_text(bytes.first(length));
  array.bytes = bytes.subspan(length);

  static const std::map<std::string, at::ScalarType, std::less<>> dtypes{
      {"f2", at::kHalf},   {"f4", at::kFloat},  {"f8", at::kDouble}, {"i1", at::kChar},
      {"i2", at::kShort},  {"i4", at::kInt},    {"i8", at::kLong},   {"u1", at::kByte},
      {"u2", at::kUInt16}, {"u4", at::kUInt32}, {"u8", at::kUInt64}, {"b1", at::kBool}};
  const std::string_view descr = field(header, "descr", "'\"");
  const auto dtype = dtypes.find(descr.substr(1));
  if (dtype == dtypes.end()) {
    refuse(array.origin, " has NumPy dtype '", descr.substr(0, 16),
           "'. Save plain numbers: ", "objects are pickled, and text or records are not tensors.");
  }
  array.dtype = dtype->second;
  array.big_endian = descr.starts_with('>');
  array.fortran_order = field(header, "fortran_order", ",}") == "True";
  std::istringstream shape{std::string(field(header, "shape", ")"))};
  for (std::string size; std::getline(shape >> std::ws, size, ',');) {
    constexpr size_t kHighestRank = 32;
    const double parsed = parse_number(size).value_or(-1);
    if (!(parsed >= 0 && parsed < 0x1p53) || array.sizes.size() == kHighestRank) damaged();
    array.sizes.push_back(static_cast<int64_t>(parsed));
  }
  array.require_whole();
  return array;
}

}  // namespace

Arrays read_npy(const std::shared_ptr<const MappedFile>& file) {
  return {{"inputs", parse_npy(file->bytes(), file->path().string(), file)}};
}

Arrays read_npz(const std::shared_ptr<const MappedFile>& file) {
  const auto opened =
      std::make_shared<std::pair<std::shared_ptr<const MappedFile>, ZipArchive>>(file, *file);
  ZipArchive& zip = opened->second;
  Arrays arrays;
  for (const auto& member : zip.names()) {
    constexpr std::string_view kExtension = ".npy";
    if (member.ends_with(".pkl")) {
      refuse(file->path().string(), ": this is a pickle (torch.save), which is not read. ",
             "Save the tensors with safetensors.torch.save_file or numpy.savez.");
    }
    if (!member.ends_with(kExtension)) continue;
    const std::string name = member.substr(0, member.size() - kExtension.size());
    arrays[name] =
        parse_npy(zip.read(member), concat("'", name, "' in ", file->path().string()), opened);
  }
  return arrays;
}

}  // namespace jostle
