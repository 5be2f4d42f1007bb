#include "models/selection.h"

#include "kernels/backend.h"
#include "models/recalibration.h"
#include "support/errors.h"

namespace jostle {
namespace {

bool is_parameter(const ModelTensor& tensor) {
  return tensor.kind == ModelTensor::Kind::kParameter && tensor.size() > 0;
}

bool has_role(const ModelTensor& tensor, const Selector& selector) {
  return selector.roles.empty() ||
         std::ranges::find_first_of(tensor.roles, selector.roles) != tensor.roles.end();
}

void require_match(const std::string& glob, const std::string& where, const Model& model,
                   const Selector& roles) {
  std::vector<std::string> names;
  std::string hint;
  for (const ModelTensor& tensor : model.tensors) {
    for (const auto& name : tensor.names) {
      if (is_parameter(tensor)) names.push_back(name);
      if (!glob_matches(glob, name)) {
        if (hint.empty() && name.starts_with(glob + ".")) hint = concat(" Write '", glob, ".*'.");
      } else if (!is_parameter(tensor)) {
        hint = concat(" '", name, "' is a buffer, and only parameters can be disturbed.");
      } else if (!has_role(tensor, roles)) {
        hint = concat(" '", name, "' has another role; add it to roles, or remove roles.");
      } else {
        return;
      }
    }
  }
  if (const auto close = nearest(glob, names); hint.empty() && close) {
    hint = concat(" Did you mean '", *close, "'?");
  }
  refuse(where, " has '", glob, "', which matches no parameter.", hint, " 'jostle inspect ",
         model.path.string(), "' lists them.");
}

bool is_selected(const ModelTensor& tensor, const Selector& selector, const std::string& where) {
  if (!is_parameter(tensor) || !has_role(tensor, selector)) return false;
  std::optional<std::string> wanted;
  std::optional<std::string> excluded;
  for (const auto& name : tensor.names) {
    if (any_glob_matches(selector.exclude, name)) {
      excluded = name;
    } else if (selector.targets.empty() || any_glob_matches(selector.targets, name)) {
      wanted = name;
    }
  }
  if (!wanted) return false;
  if (excluded) {
    refuse(where, " targets '", *wanted, "' but excludes '", *excluded,
           "'. They are tied, so they are one tensor. Exclude both or neither.");
  }
  if (tensor.overlaps) {
    refuse(where, " targets '", *wanted, "', which shares memory with '", *tensor.overlaps,
           "' in another layout. Tie them as one Parameter or clone one, then export again.");
  }
  if (!has_storage(tensor.dtype) || tensor.size() > INT32_MAX) {
    refuse(where, " targets '", *wanted, "', which holds ", count_text(tensor.size()), " ",
           dtype_name(tensor.dtype), " values. A target is float32, float16 or bfloat16, with ",
           "fewer than 2^31 values. Exclude it, or export model.float().");
  }
  return true;
}

// A limit comes after any fault on the same output, and before any on the next input.
void add_limits(Selection& selection, const Protection& protection, uint32_t bit,
                const Model& model, const std::string& where) {
  auto limits = protection.modules.empty()
                    ? activation_function_taps(model)
                    : module_taps(model, Subject::kOutput, {{}, protection.modules, {}}, where);
  if (limits.empty())
    refuse(where, " finds no activation function to limit. Name modules instead.");
  for (Tap& limit : limits) {
    limit.name += " (limit)";
    limit.order = 0;
    const size_t position =
        std::ranges::find(selection.taps, limit.name, &Tap::name) - selection.taps.begin();
    if (position == selection.taps.size()) {
      selection.taps.push_back(limit);
      selection.tap_treatments.emplace_back();
    }
    selection.tap_treatments[position].guarded_by |= bit;
  }
}

}  // namespace

uint64_t Selection::tensor_count() const {
  return std::ranges::count_if(tensors,
                               [](const Treatment& tensor) { return !tensor.chain.empty(); });
}

uint64_t Selection::weight_count(const Model& model) const {
  uint64_t weights = 0;
  for (int32_t i = 0; i < std::ssize(tensors); ++i)
    weights += targets(i) ? model.tensors[i].size() : 0;
  return weights;
}

std::vector<Target> select_parameters(const Perturbation& perturbation, const Model& model,
                                      const std::string& where) {
  const Selector& selector = perturbation.selector;
  for (const auto& glob : selector.targets)
    require_match(glob, where + ".targets", model, selector);
  for (const auto& glob : selector.exclude) require_match(glob, where + ".exclude", model, {});
  std::vector<Target> targets;
  for (int32_t i = 0; i < std::ssize(model.tensors); ++i) {
    const ModelTensor& tensor = model.tensors[i];
    if (perturbation.named_by_file && (!has_storage(tensor.dtype) || tensor.overlaps)) continue;
    if (!is_selected(tensor, selector, where)) continue;
    targets.push_back({tensor.names, i, storage_of(tensor.dtype), tensor.sizes, tensor.strides,
                       static_cast<uint32_t>(tensor.size()), [clean = model.pristine_tensor(i)] {
                         const at::Tensor flat =
                             clean.as_strided({clean.numel()}, {1}).to(at::kFloat);
                         return std::vector(flat.const_data_ptr<float>(),
                                            flat.const_data_ptr<float>() + flat.numel());
                       }});
  }
  if (targets.empty()) {
    refuse(where, " selects no tensor. Change its roles, targets or exclude; 'jostle inspect ",
           model.path.string(), "' lists each parameter and its role.");
  }
  return targets;
}

Selection gather_selection(const Study& study, const Model& model, std::vector<Tap> taps) {
  Selection selection{std::vector<Treatment>(model.tensors.size()),
                      std::move(taps),
                      {},
                      std::vector<bool>(model.tensors.size())};
  selection.tap_treatments.resize(selection.taps.size());
  for (uint32_t position = 0; position < study.perturbations.size(); ++position) {
    const Perturbation& perturbation = study.perturbations[position];
    auto& treatments =
        perturbation.subject == Subject::kWeights ? selection.tensors : selection.tap_treatments;
    for (uint32_t target = 0; target < perturbation.targets.size(); ++target) {
      if (perturbation.used[target])
        treatments[perturbation.targets[target].index].chain.push_back({position, target});
    }
  }
  for (uint32_t position = 0; position < study.protections.size(); ++position) {
    const Protection& protection = study.protections[position];
    const std::string where = concat(study.source, ": ", protection.table);
    for (Treatment& tensor : selection.tensors) {
      if (protection.clips_weights && !tensor.chain.empty()) tensor.guarded_by |= 1U << position;
    }
    if (protection.limits_activations)
      add_limits(selection, protection, 1U << position, model, where);
    if (!protection.calibration) continue;
    selection.recalibrated = norm_statistics(model);
    if (std::ranges::count(selection.recalibrated, true) == 0) {
      refuse(where, " recalibrates batch norms, but the model has none. Remove it.");
    }
  }
  return selection;
}

}  // namespace jostle
