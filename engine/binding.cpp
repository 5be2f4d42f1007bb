#include "engine/binding.h"

#include "kernels/backend.h"
#include "study/json.h"
#include "support/errors.h"

namespace jostle {
namespace {

class ModelResources final : public Resources {
 public:
  ModelResources(const Model& model, const Samples* samples) : model_(model), samples_(samples) {}

  std::vector<Tap> taps;
  std::map<std::filesystem::path, std::shared_ptr<const ElementwiseFunction>> functions;

  std::vector<Target> targets_of(const Perturbation& perturbation,
                                 const std::string& where) override {
    if (perturbation.subject == Subject::kWeights)
      return select_parameters(perturbation, model_, where);
    std::vector<Target> targets;
    for (const Tap& tap : module_taps(model_, perturbation.subject, perturbation.selector, where)) {
      const auto index = std::ranges::find(taps, tap.name, &Tap::name) - taps.begin();
      if (index == std::ssize(taps)) taps.push_back(tap);
      targets.push_back({.names = {tap.name},
                         .index = static_cast<int32_t>(index),
                         .native = storage_of(model_.graph.values[tap.value].dtype),
                         .size = size_of(tap)});
    }
    return targets;
  }

  std::map<std::string, HostTensor> read_tensors(const std::filesystem::path& path) override {
    std::map<std::string, HostTensor> tensors;
    for (const auto& [name, array] : read_arrays(path).arrays) {
      const at::Tensor values = array.read().to(at::kFloat);
      tensors[name] = {
          array.sizes,
          {values.const_data_ptr<float>(), values.const_data_ptr<float>() + values.numel()}};
    }
    return tensors;
  }

  std::vector<std::string> function_arguments(const std::filesystem::path& path) override {
    auto& function = functions[path];
    if (!function) function = std::make_shared<const ElementwiseFunction>(path);
    return function->further_arguments();
  }

 private:
  uint32_t size_of(const Tap& tap) const {
    if (samples_ == nullptr) return 0;
    const int64_t batch = samples_->probe_batch();
    Value value = model_.graph.values[tap.value];
    for (const auto& size : value.size_expressions)
      value.sizes.push_back(evaluate_size(size, samples_->symbols_at(batch)));
    return TapShape::of(value, tap.name, samples_->batch_symbol, batch).geometry.size;
  }

  const Model& model_;
  const Samples* samples_;
};

}  // namespace

BoundStudy bind_study(const Study& study, const Model& model, const Samples* samples) {
  ModelResources resources(model, samples);
  BoundStudy bound{
      parse_study(Json::parse(study.document), study.places, study.source, &resources)};
  bound.study.run = study.run;
  bound.selection = gather_selection(bound.study, model, std::move(resources.taps));
  for (uint32_t position = 0; position < study.perturbations.size(); ++position) {
    const Perturbation& perturbation = bound.study.perturbations[position];
    if (perturbation.kind == UserFunction::kName)
      bound.functions[position] = resources.functions.at(perturbation.file);
  }
  return bound;
}

}  // namespace jostle
