#include "models/selection.h"

#include "kernels/backend.h"
#include "support/errors.h"

namespace jostle {
namespace {

bool is_parameter(const ModelTensor& tensor) {
  return tensor.kind == ModelTensor::Kind::kParameter && tensor.size() > 0;
}

bool any_matches(const std::vector<std::string>& globs, const std::string& name) {
  return std::ranges::any_of(globs, [&](const auto& glob) { return glob_matches(glob, name); });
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
    if (any_matches(selector.exclude, name)) {
      excluded = name;
    } else if (selector.targets.empty() || any_matches(selector.targets, name)) {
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

}  // namespace

uint64_t Selection::tensor_count() const {
  return std::ranges::count_if(chains, [](const auto& chain) { return !chain.empty(); });
}

uint64_t Selection::weight_count(const Model& model) const {
  uint64_t weights = 0;
  for (size_t i = 0; i < chains.size(); ++i) {
    if (!chains[i].empty()) weights += model.tensors[i].size();
  }
  return weights;
}

Selection select_tensors(const Study& study, const Model& model) {
  Selection selection{std::vector<std::vector<uint32_t>>(model.tensors.size())};
  for (uint32_t position = 0; position < study.perturbations.size(); ++position) {
    const Selector& selector = study.perturbations[position].selector;
    const std::string where = concat(study.source, ": ", study.perturbations[position].name);
    for (const auto& glob : selector.targets) {
      require_match(glob, where + ".targets", model, selector);
    }
    for (const auto& glob : selector.exclude) require_match(glob, where + ".exclude", model, {});
    bool any = false;
    for (size_t i = 0; i < model.tensors.size(); ++i) {
      if (!is_selected(model.tensors[i], selector, where)) continue;
      selection.chains[i].push_back(position);
      any = true;
    }
    if (!any) {
      refuse(where, " selects no tensor. Change its roles, targets or exclude; 'jostle inspect ",
             model.path.string(), "' lists each parameter and its role.");
    }
  }
  return selection;
}

}  // namespace jostle
