#include "data/bundle.h"

#include "data/safetensors.h"

namespace jostle {

namespace {

void replace_paths(Json& value, const std::function<std::string(const std::string&)>& replacement) {
  if (!value.is_structured()) return;
  for (const auto& [key, item] : value.items()) {
    if (item.is_string() && (key == "path" || key == "labels" || key == "faults" || key == "data"))
      item = replacement(item);
    replace_paths(item, replacement);
  }
}

}  // namespace

Bundle Bundle::of(const Study& study, const std::function<Samples()>& samples,
                  const std::string& prefix) {
  Bundle bundle{Json::parse(study.document)};
  const auto add = [&](const std::filesystem::path& path) {
    const auto file = std::make_shared<const MappedFile>(path);
    return prefix + bundle.files.try_emplace(digest(file->bytes()), file).first->first;
  };
  if (study.images) bundle.document.erase("data");
  replace_paths(bundle.document, [&](const std::string& written) {
    return study.places.named.contains(written) ? add(study.places.named.at(written)) : written;
  });
  if (study.images) {
    const Samples decoded = samples();
    std::map<std::string, at::Tensor> tensors{{"inputs", decoded.inputs[0].read()}};
    if (decoded.labels) tensors["labels"] = decoded.labels->read();
    const ScratchFile scratch([&](std::ostream& out) { write_safetensors(tensors, out); });
    bundle.document["data"] = {{"path", add(scratch.path())}};
  }
  return bundle;
}

}  // namespace jostle
