// Each parser must accept or refuse a damaged file, and never crash or fail in another way.
// JOSTLE_FUZZ sets how many files each gets. Under the sanitizers, this is the fuzzer.
#include <ATen/core/Tensor.h>
#include <libdeflate.h>

#include <fstream>
#include <random>

#include "data/array.h"
#include "data/image_decoding.h"
#include "models/model.h"
#include "support/csv.h"
#include "support/zip_archive.h"
#include "tests/harness.h"

namespace jostle::test {

namespace {

// Changes bytes in place, so that a file's offsets still hold, or else cuts it short.
void damage(std::span<char>& bytes, std::mt19937& random, bool may_cut) {
  constexpr std::string_view kTelling = "0199-e.,:;[]{}()\"'=\n \xff";
  for (auto edits = 1 + random() % 3; edits > 0; --edits) {
    // Headers come first, and are what is parsed.
    size_t at = random() %
                (may_cut && random() % 2 == 0 ? std::min<size_t>(bytes.size(), 200) : bytes.size());
    const auto choice = random() % 8;
    if (choice == 0 && may_cut) {
      bytes = bytes.first(at + 1);
    } else if (choice < 5) {
      while (at + 1 < bytes.size() && (bytes[at] < '0' || bytes[at] > '9')) ++at;
      bytes[at] = static_cast<char>('0' + random() % 10);
    } else {
      bytes[at] = choice == 5 ? static_cast<char>(random()) : kTelling[random() % kTelling.size()];
    }
  }
}

// With a `member` of a zip archive, that alone is damaged, and its checksum is made to fit.
void fuzz(const std::filesystem::path& sample,
          const std::function<void(const std::filesystem::path&)>& parse,
          std::string_view member = "") {
  const MappedFile original(sample);
  Bytes region = original.bytes();
  if (!member.empty()) {
    ZipArchive archive(original);
    for (const auto& name : archive.names())
      region = name.ends_with(member) ? archive.read(name) : region;
  }
  const auto checksum_of = [](const void* bytes, size_t size) {
    const uint32_t checksum = libdeflate_crc32(0, bytes, size);
    return std::string(reinterpret_cast<const char*>(&checksum), sizeof(checksum));
  };
  const std::string checksum = checksum_of(region.data(), region.size());
  const char* asked = std::getenv("JOSTLE_FUZZ");
  const TemporaryFolder folder;
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < (asked != nullptr ? std::stoi(asked) : 100); ++round) {
    std::string file(as_text(original.bytes()));
    std::span<char> part(file.data() + (region.data() - original.bytes().data()), region.size());
    damage(part, random, member.empty());
    if (member.empty()) file.resize(part.size());
    for (size_t at = 0; !member.empty() && (at = file.find(checksum, at)) != std::string::npos;
         at += 4)
      file.replace(at, 4, checksum_of(part.data(), part.size()));
    std::ofstream(folder / "file", std::ios::binary) << file;
    CAPTURE(round);
    refused += refusal([&] { parse(folder / "file"); }) != "accepted" ? 1 : 0;
  }
  CHECK(refused > 0);
}

TEST_CASE("damaged arrays") {
  for (const char* name : {"identity.safetensors", "sample.npy", "sample.npz"}) {
    fuzz(fixture(name), [](const auto& path) {
      for (const auto& [key, array] : read_arrays(path).arrays) array.read();
    });
  }
}

TEST_CASE("damaged models") {
  for (const char* member : {"", "models/model.json", "model_weights_config.json"})
    fuzz(fixture("language.pt2"), load_model, member);
}

TEST_CASE("damaged images and tables") {
  for (const char* name : {"sample.jpg", "sample.png"})
    fuzz(fixture(name), [](const auto& path) { decode_image(path, 3); });
  fuzz(fixture("sample.csv"), [](const auto& path) {
    const CsvTable table = CsvTable::read(path);
    for (const auto& row : table.rows) table.index(row, table.column("bit"), 32);
  });
}

TEST_CASE("damaged studies") { fuzz(fixture("sample.toml"), load_study); }

}  // namespace

}  // namespace jostle::test
