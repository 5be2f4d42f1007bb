#include "models/pt2_archive.h"

#include <ATen/ops/from_blob.h>

#include "kernels/memory.h"
#include "support/errors.h"

namespace jostle {
namespace {

constexpr const char* kHowToExport =
    "Save it with torch.export.save(torch.export.export(model.eval(), (example,)), "
    "\"model.pt2\"), using torch 2.11 or newer.";
constexpr std::string_view kProgram = "models/model.json";
constexpr int kSchemaMajor = 8;

[[noreturn]] void refuse_format(const MappedFile& file, const char* what) {
  refuse(file.path().string(), ": this is ", what, ". ", kHowToExport);
}

ZipArchive open_zip(const MappedFile& file) {
  if (ZipArchive::looks_like_one(file.bytes())) return ZipArchive(file);
  const bool pickle = file.bytes()[0] == std::byte{0x80};
  refuse_format(file, pickle ? "a pickled model, which could run any code, so it is not read"
                             : "not a torch.export archive");
}

std::vector<int64_t> integers_in(const nlohmann::json& list) {
  std::vector<int64_t> integers;
  for (const auto& item : list) integers.push_back(item.at("as_int"));
  return integers;
}

}  // namespace

Pt2Archive::Pt2Archive(const MappedFile& file) : path_(file.path().string()), zip_(open_zip(file)) {
  const auto names = zip_.names();
  const auto ending_in = [&](std::string_view end) {
    return std::ranges::find_if(names, [&](const auto& name) { return name.ends_with(end); });
  };
  if (const auto program = ending_in(kProgram); program != names.end()) {
    root_ = program->substr(0, program->size() - kProgram.size());
  } else if (ending_in("/constants.pkl") != names.end()) {
    refuse_format(file, "a TorchScript model, a deprecated format that is not read");
  } else if (ending_in("/data.pkl") != names.end()) {
    refuse_format(file,
                  "a pickled model (torch.save), which could run any code, so it is not read");
  } else {
    refuse_format(file, "not a torch.export archive, or one in an older format");
  }
}

nlohmann::json Pt2Archive::program() {
  nlohmann::json program = read_json(std::string(kProgram));
  const int major = program.at("schema_version").at("major");
  if (major != kSchemaMajor) {
    refuse(path_, ": it uses export schema ", major, ", which is ",
           major > kSchemaMajor ? "newer" : "older", " than the schema ", kSchemaMajor,
           " that this jostle reads. Export it again with torch 2.11, or upgrade jostle.");
  }
  for (const std::string kind : {"weights", "constants"}) {
    const std::string folder = "data/" + kind + "/";
    const std::string config = concat(folder, "model_", kind, "_config.json");
    if (!zip_.contains(root_ + config)) {
      refuse(path_, ": its ", kind, " are pickled or missing, so they are not read. ",
             kHowToExport);
    }
    nlohmann::json entries = read_json(config).at("config");
    for (auto& [name, payload] : entries.items()) {
      if (payload.at("use_pickle").get<bool>()) {
        refuse(path_, ": '", name, "' is pickled, which could run any code, so it is not read. ",
               "Turn tensor subclasses and custom objects into plain tensors, then export again.");
      }
      payload["member"] = root_ + folder + payload.at("path_name").get<std::string>();
      payloads_[name] = std::move(payload);
    }
  }
  return program;
}

at::Tensor Pt2Archive::tensor(const std::string& name) {
  const nlohmann::json& payload = payloads_.at(name);
  const nlohmann::json& meta = payload.at("tensor_meta");
  at::Tensor& storage = storages_[payload.at("member")];
  if (!storage.defined()) {
    const Bytes bytes = zip_.read(payload.at("member"));
    constexpr size_t kWidestElement = 16;
    // PyTorch aligns its members. An archive that was zipped again may not.
    storage =
        reinterpret_cast<uintptr_t>(bytes.data()) % kWidestElement == 0
            ? at::from_blob(const_cast<std::byte*>(bytes.data()), {std::ssize(bytes)}, at::kByte)
            : copy_to_device(bytes.data(), bytes.size(), at::kCPU);
  }
  const at::ScalarType dtype = dtype_of(meta.at("dtype"));
  const auto sizes = integers_in(meta.at("sizes"));
  const auto strides = integers_in(meta.at("strides"));
  const int64_t first = meta.at("storage_offset").at("as_int");

  // In doubles, so that absurd sizes cannot overflow their way past the check.
  double elements = 1;
  auto last = static_cast<double>(first);
  bool valid = sizes.size() == strides.size() && first >= 0;
  for (size_t axis = 0; valid && axis < sizes.size(); ++axis) {
    valid = sizes[axis] >= 0 && strides[axis] >= 0;
    elements *= static_cast<double>(sizes[axis]);
    last += static_cast<double>(sizes[axis] - 1) * static_cast<double>(strides[axis]);
  }
  constexpr double kMostExpanded = 1 << 24;
  const size_t held = storage.nbytes() / c10::elementSize(dtype);
  if (!valid || (elements > 0 && last >= static_cast<double>(held)) ||
      elements > std::max(static_cast<double>(held), kMostExpanded)) {
    refuse(path_, ": '", name, "' claims more values than the archive holds. Export it again.");
  }
  return view_in(storage, elements > 0 ? first * c10::elementSize(dtype) : 0, dtype, sizes,
                 strides);
}

at::ScalarType Pt2Archive::dtype_of(int64_t code) {
  static const std::map<int64_t, at::ScalarType> dtypes{
      {1, at::kByte},          {2, at::kChar},           {3, at::kShort},
      {4, at::kInt},           {5, at::kLong},           {6, at::kHalf},
      {7, at::kFloat},         {8, at::kDouble},         {9, at::kComplexHalf},
      {10, at::kComplexFloat}, {11, at::kComplexDouble}, {12, at::kBool},
      {13, at::kBFloat16},     {28, at::kUInt16},        {29, at::kFloat8_e4m3fn},
      {30, at::kFloat8_e5m2}};
  const auto found = dtypes.find(code);
  if (found == dtypes.end()) {
    refuse("it uses a dtype (code ", code, ") that jostle does not know. Export it in float32.");
  }
  return found->second;
}

nlohmann::json Pt2Archive::read_json(const std::string& name) {
  return nlohmann::json::parse(as_text(zip_.read(root_ + name)));
}

}  // namespace jostle
