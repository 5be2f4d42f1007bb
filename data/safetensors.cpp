#include "data/safetensors.h"

#include <nlohmann/json.hpp>

#include "support/errors.h"

namespace jostle {
namespace {

constexpr size_t kLengthBytes = 8;

const std::map<std::string, at::ScalarType>& dtypes() {
  static const std::map<std::string, at::ScalarType> by_name{
      {"F16", at::kHalf},         {"BF16", at::kBFloat16},
      {"F32", at::kFloat},        {"F64", at::kDouble},
      {"I8", at::kChar},          {"I16", at::kShort},
      {"I32", at::kInt},          {"I64", at::kLong},
      {"U8", at::kByte},          {"U16", at::kUInt16},
      {"U32", at::kUInt32},       {"U64", at::kUInt64},
      {"BOOL", at::kBool},        {"F8_E4M3", at::kFloat8_e4m3fn},
      {"C64", at::kComplexFloat}, {"F8_E5M2", at::kFloat8_e5m2}};
  return by_name;
}

Array parse_entry(const nlohmann::json& entry, Bytes body, Array array) {
  array.dtype = safetensors_dtype(entry.at("dtype"), array.origin);
  array.sizes = entry.at("shape").get<std::vector<int64_t>>();
  const uint64_t end = std::min(entry.at("data_offsets").at(1).get<uint64_t>(), body.size());
  const uint64_t start = std::min(entry.at("data_offsets").at(0).get<uint64_t>(), end);
  array.bytes = body.subspan(start, end - start);
  array.require_whole();
  return array;
}

}  // namespace

at::ScalarType safetensors_dtype(const std::string& name, const std::string& origin) {
  if (!dtypes().contains(name))
    refuse(origin, " has the unknown dtype '", name, "'. Save it as float32.");
  return dtypes().at(name);
}

std::string safetensors_name(at::ScalarType dtype) {
  for (const auto& [name, known] : dtypes()) {
    if (known == dtype) return name;
  }
  fail("safetensors cannot hold the dtype ", dtype, ".");
}

Arrays read_safetensors(Bytes bytes, const std::string& source,
                        const std::shared_ptr<const void>& owner) {
  constexpr uint64_t kLongestHeader = 100'000'000;  // as in the format's own reader
  Bytes rest = bytes;
  uint64_t length = UINT64_MAX;
  if (rest.size() > kLengthBytes) std::memcpy(&length, rest.data(), kLengthBytes);
  if (length > kLongestHeader || length > rest.size() - kLengthBytes) {
    refuse(source, ": this is not a safetensors, .npy or .npz file, or it is truncated. ",
           "Save the tensors with safetensors.torch.save_file or numpy.savez.");
  }
  rest = rest.subspan(kLengthBytes);
  Arrays arrays;
  try {
    const auto header =
        nlohmann::json::parse(as_text(rest.first(length))).get<nlohmann::json::object_t>();
    for (const auto& [name, entry] : header) {
      if (name == "__metadata__") continue;
      arrays[name] = parse_entry(entry, rest.subspan(length),
                                 {.origin = concat("'", name, "' in ", source), .owner = owner});
    }
  } catch (const nlohmann::json::exception& error) {
    refuse(source, ": its safetensors header is damaged (", error.what(), "). Save it again.");
  }
  return arrays;
}

std::string safetensors_header(const std::vector<TensorHeading>& headings) {
  nlohmann::json header{{"__metadata__", {{"format", "pt"}}}};
  uint64_t offset = 0;
  for (const auto& [name, dtype, sizes, bytes] : headings) {
    header[name] = {{"dtype", dtype}, {"shape", sizes}, {"data_offsets", {offset, offset + bytes}}};
    offset += bytes;
  }
  std::string text = header.dump();
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char*>(&length), kLengthBytes) + text;
}

void write_safetensors(const std::map<std::string, at::Tensor>& tensors, std::ostream& out) {
  // Widest first, so that every tensor is aligned.
  std::vector<std::pair<std::string, at::Tensor>> ordered(tensors.begin(), tensors.end());
  std::ranges::stable_sort(ordered, std::greater{},
                           [](const auto& entry) { return entry.second.element_size(); });
  std::vector<TensorHeading> headings;
  headings.reserve(ordered.size());
  for (const auto& [name, tensor] : ordered)
    headings.push_back(
        {name, safetensors_name(tensor.scalar_type()), tensor.sizes().vec(), tensor.nbytes()});
  out << safetensors_header(headings);
  for (const auto& [name, tensor] : ordered) {
    const at::Tensor dense = tensor.contiguous();
    out.write(static_cast<const char*>(dense.const_data_ptr()),
              static_cast<std::streamsize>(dense.nbytes()));
  }
}

}  // namespace jostle
