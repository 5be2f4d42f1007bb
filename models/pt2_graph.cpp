#include "models/pt2_graph.h"

#include "models/pt2_archive.h"
#include "models/pt2_nodes.h"
#include "support/errors.h"

namespace jostle {
namespace {

using nlohmann::json;

// Names the leaves of a pytree by their paths, such as "logits" or "hidden_states.2".
void name_leaves(const json& tree, const std::string& path, const json& named_tuples, int depth,
                 std::vector<std::string>& names) {
  constexpr int kDeepest = 32;
  if (depth > kDeepest) fail("the outputs are nested too deeply");
  if (tree.at("type").is_null()) {
    names.push_back(path.empty() ? "output" : path);
    return;
  }
  const std::string context = tree.at("context").is_string() ? tree.at("context") : "";
  const json keys = named_tuples.contains(context) ? named_tuples.at(context).at("field_names")
                                                   : json::parse(context, nullptr, false);
  const json& children = tree.at("children_spec");
  for (size_t i = 0; i < children.size(); ++i) {
    const bool keyed = keys.is_array() && keys.size() == children.size() && keys[i].is_string();
    const std::string key = keyed ? keys[i].get<std::string>() : std::to_string(i);
    name_leaves(children[i], path.empty() ? key : concat(path, ".", key), named_tuples, depth + 1,
                names);
  }
}

bool same_tensor(const at::Tensor& a, const at::Tensor& b) {
  return a.numel() > 0 && a.const_data_ptr() == b.const_data_ptr() && a.dtype() == b.dtype() &&
         a.sizes() == b.sizes() && a.strides() == b.strides();
}

bool share_memory(const at::Tensor& a, const at::Tensor& b) {
  const auto end_of = [](const at::Tensor& tensor) {
    int64_t end = tensor.storage_offset() + 1;
    for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
      end += (tensor.size(axis) - 1) * tensor.stride(axis);
    }
    return end;
  };
  return a.is_alias_of(b) && a.numel() > 0 && b.numel() > 0 && a.storage_offset() < end_of(b) &&
         b.storage_offset() < end_of(a);
}

class ProgramReader {
 public:
  ProgramReader(Pt2Archive& archive, const json& module, Model& model)
      : archive_(archive),
        module_(module),
        model_(model),
        nodes_(module.at("graph"), model.graph) {}

  std::vector<at::Tensor> read() {
    for (const json& spec : module_.at("signature").at("input_specs")) read_input(spec);
    if (model_.graph.inputs.empty()) refuse("the model takes no tensor, so no data can reach it.");
    nodes_.read_nodes();
    read_outputs();
    return stored_;
  }

 private:
  void read_input(const json& spec) {
    using enum ModelTensor::Kind;
    const json& content = spec.front();
    if (spec.contains("parameter")) {
      add_tensor(content, content.at("parameter_name"), kParameter);
    } else if (spec.contains("buffer")) {
      add_tensor(content, content.at("buffer_name"),
                 content.at("persistent") ? kBuffer : kConstant);
    } else if (spec.contains("tensor_constant")) {
      add_tensor(content, content.at("tensor_constant_name"), kConstant);
    } else if (spec.contains("user_input") && content.at("arg").contains("as_tensor")) {
      model_.input_names.push_back(content.at("arg").at("as_tensor").at("name"));
      model_.graph.inputs.push_back(nodes_.define(model_.input_names.back()));
    } else if (!spec.contains("constant_input")) {
      refuse("it has an input (", spec.begin().key(), ") that is neither a tensor nor a constant. ",
             "Wrap the model so that it takes tensors only, then export again.");
    }
  }

  void add_tensor(const json& spec, const std::string& name, ModelTensor::Kind kind) {
    const std::string placeholder = spec.at("arg").at("name");
    const at::Tensor stored = archive_.tensor(name);
    ModelTensor added{{name}, kind, stored.scalar_type(), stored.sizes().vec()};
    for (size_t i = 0; i < stored_.size(); ++i) {
      ModelTensor& other = model_.tensors[i];
      if (same_tensor(stored, stored_[i])) {
        if (kind != ModelTensor::Kind::kConstant) {
          other.names.insert(std::ranges::upper_bound(other.names, name), name);
        }
        nodes_.alias(placeholder, {model_.graph.weights[i].value, {}});
        return;
      }
      if (share_memory(stored, stored_[i])) {
        added.overlaps = other.name();
        other.overlaps = name;
      }
    }
    const ValueId value = nodes_.define(placeholder);
    Value& declared = model_.graph.values[value];
    declared.dtype = added.dtype;
    declared.size_expressions.clear();
    for (const int64_t size : added.sizes) declared.size_expressions.push_back(concat(size));
    model_.graph.weights.push_back({value, static_cast<int32_t>(stored_.size()), std::nullopt});
    model_.tensors.push_back(std::move(added));
    stored_.push_back(stored);
  }

  void read_outputs() {
    const std::string tree = module_.at("module_call_graph").at(0).at("signature").at("out_spec");
    std::vector<std::string> names;
    name_leaves(json::parse(tree).at(1), "",
                module_.value("treespec_namedtuple_fields", json::object()), 0, names);
    size_t leaf = 0;
    for (const json& spec : module_.at("signature").at("output_specs")) {
      if (!spec.contains("user_output")) continue;
      const std::string& name = names.at(leaf++);
      const json& output = spec.front().at("arg");
      if (!output.contains("as_tensor")) continue;
      const ValueId value = nodes_.read_argument(output).items[0].value;
      if (value == kNoValue) fail("an output has no value");
      model_.output_names.push_back(name);
      model_.graph.outputs.push_back(value);
    }
    if (model_.output_names.empty()) refuse("the model returns no tensor, so it cannot be scored.");
  }

  Pt2Archive& archive_;
  const json& module_;
  Model& model_;
  NodeReader nodes_;
  std::vector<at::Tensor> stored_;
};

}  // namespace

std::vector<at::Tensor> read_program(Pt2Archive& archive, Model& model) {
  const json program = archive.program();
  model.torch_version = program.value("torch_version", "unknown");
  for (const auto& [symbol, range] : program.at("range_constraints").items()) {
    SizeRange& known = model.size_ranges[symbol];
    // Export assumes that a dynamic size is at least 2, but what it makes also runs at 1.
    if (range.at("min_val").is_number() && range.at("min_val") > 2) known.least = range["min_val"];
    if (range.at("max_val").is_number()) known.most = range["max_val"];
  }
  return ProgramReader(archive, program.at("graph_module"), model).read();
}

}  // namespace jostle
