#include "models/pt2_nodes.h"

#include "models/aten_nodes.h"
#include "models/pt2_archive.h"
#include "models/size_arithmetic.h"
#include "support/errors.h"

namespace jostle {
namespace {

using nlohmann::json;

// The archive's unions are objects with one key.
std::pair<std::string, const json&> untag(const json& tagged) {
  if (!tagged.is_object() || tagged.size() != 1) fail("expected one of a union's fields");
  return {tagged.begin().key(), tagged.begin().value()};
}

// The names of the values that an input or output of a node or graph stands for.
std::vector<std::string> names_in(const json& tagged) {
  const auto [tag, content] = untag(tagged);
  std::vector<std::string> names;
  for (const json& item : content.is_array() ? content : json::array({content})) {
    names.push_back(item.is_object() ? item.value("name", item.value("as_name", "")) : "");
  }
  return names;
}

// The stack reads "key,path,class;key,path,class".
std::vector<std::string> modules_of(const json& node) {
  std::vector<std::string> modules;
  std::istringstream stack(node.at("metadata").value("nn_module_stack", ""));
  for (std::string entry; std::getline(stack, entry, ';');) {
    const size_t start = entry.find(',') + 1;
    const std::string path = entry.substr(start, entry.find(',', start) - start);
    if (!path.empty() && !path.starts_with("_empty_nn_module_stack")) modules.push_back(path);
  }
  return modules;
}

std::optional<Node> find_node(const std::string& target, const std::vector<Argument>& arguments) {
  constexpr std::string_view kAten = "torch.ops.aten.";
  if (!target.starts_with(kAten)) {
    const auto function = find_size_function(target);
    if (!function) return std::nullopt;
    return Node{.op = target, .arguments = arguments, .run = *function};
  }
  const size_t dot = target.rfind('.');
  const std::string overload = target.substr(dot + 1);
  return find_aten_node("aten::" + target.substr(kAten.size(), dot - kAten.size()),
                        overload == "default" ? "" : overload, arguments);
}

}  // namespace

ValueId NodeReader::define(const std::string& name) {
  Value value;
  const json& tensors = exported_.at("tensor_values");
  if (const auto meta = tensors.find(name); meta != tensors.end()) {
    value.dtype = Pt2Archive::dtype_of(meta->at("dtype"));
    for (const json& size : meta->at("sizes")) {
      value.size_expressions.push_back(size.contains("as_int")
                                           ? size.at("as_int").dump()
                                           : size.at("as_expr").at("expr_str").get<std::string>());
    }
  }
  const ValueId id = graph_.add(std::move(value));
  alias(name, {id, {}});
  return id;
}

Operand NodeReader::read_operand(const std::string& tag, const json& content) const {
  const auto constant = [](auto value) { return Operand{kNoValue, c10::IValue(std::move(value))}; };
  if (tag == "as_tensor") return scope_.at(content.at("name"));
  if (tag == "as_name") return scope_.at(content);
  if (tag == "as_none") return {};
  if (tag == "as_int") return constant(content.get<int64_t>());
  if (tag == "as_bool") return constant(content.get<bool>());
  if (tag == "as_string") return constant(content.get<std::string>());
  if (tag == "as_float") {
    return constant(content.is_string() ? parse_number(content.get<std::string>()).value()
                                        : content.get<double>());
  }
  if (tag == "as_complex") {
    return constant(c10::complex<double>(content.at("real"), content.at("imag")));
  }
  if (tag == "as_scalar_type") return constant(Pt2Archive::dtype_of(content));
  if (tag == "as_device") return constant(at::Device(at::kCPU));
  if (tag == "as_layout" && content == 7) return constant(at::kStrided);
  if (tag == "as_memory_format") {
    using enum at::MemoryFormat;
    constexpr std::array kFormats{Contiguous, Contiguous, ChannelsLast, ChannelsLast3d, Preserve};
    return constant(kFormats.at(content.get<size_t>()));
  }
  if (tag.starts_with("as_sym_") || tag == "as_optional_tensor") {
    const auto [inner_tag, inner] = untag(content);
    return read_operand(inner_tag, inner);
  }
  refuse("it has an argument of a type (", tag, ") that this jostle does not read. ",
         "If a newer torch wrote it, export it with torch 2.11 or upgrade jostle.");
}

Argument NodeReader::read_argument(const json& tagged) const {
  const auto [tag, content] = untag(tagged);
  if (!content.is_array()) {
    return {.items = {read_operand(tag, content)}, .is_dtype = tag == "as_scalar_type"};
  }
  Argument list{.list_of = c10::AnyType::get()};
  const std::string singular = tag.substr(0, tag.size() - 1);
  for (const json& item : content) list.items.push_back(read_operand(singular, item));
  return list;
}

void NodeReader::read_nodes() {
  for (const json& node : exported_.at("nodes")) read_node(node);
}

void NodeReader::read_node(const json& exported) {
  const std::string target = exported.at("target");
  // It pins the dtype and device of the export, which a study may change.
  if (target == "torch.ops.aten._assert_tensor_metadata.default") return;
  if (target == "torch.ops.higher_order.wrap_with_set_grad_enabled" ||
      target == "torch.ops.higher_order.wrap_with_autocast") {
    inline_region(exported);
    return;
  }
  std::optional<Node> node;
  if (!target.starts_with("torch.ops.") || target.starts_with("torch.ops.aten.")) {
    std::vector<Argument> arguments;
    for (const json& input : exported.at("inputs")) {
      arguments.push_back(read_argument(input.at("arg")));
      arguments.back().name = input.at("name");
    }
    node = find_node(target, arguments);
  }
  if (!node) {
    refuse("it uses the unknown operator ", target, ". jostle runs the ATen operators of its own ",
           "LibTorch; rewrite that part of the model with them, then export again.");
  }
  node->modules = modules_of(exported);
  for (const json& output : exported.at("outputs")) {
    for (const auto& name : names_in(output)) node->results.push_back(define(name));
  }
  if (autocast_) run_under_autocast(*node, *autocast_);
  graph_.nodes.push_back(std::move(*node));
}

// A region's arguments are its settings, its graph, and then that graph's inputs.
void NodeReader::inline_region(const json& exported) {
  constexpr int kDeepest = 32;
  if (depth_ == kDeepest) fail("regions are nested too deeply");
  const json& inputs = exported.at("inputs");
  const auto argument = [&](size_t i) -> const json& { return inputs.at(i).at("arg"); };
  const bool is_autocast = exported.at("target").get<std::string>().ends_with("autocast");
  size_t next = is_autocast ? 4 : 1;
  const json& body = argument(next++).at("as_graph").at("graph");

  NodeReader region(body, graph_);
  region.depth_ = depth_ + 1;
  region.autocast_ = autocast_;
  // A region for another kind of device than the model was exported on did nothing.
  if (is_autocast && !body.at("tensor_values").empty() &&
      body.at("tensor_values").front().at("device").at("type") == argument(0).at("as_string")) {
    region.autocast_.reset();
    if (argument(2).at("as_bool").get<bool>()) {
      region.autocast_ = Pt2Archive::dtype_of(argument(1).at("as_scalar_type"));
    }
  }
  for (const json& input : body.at("inputs")) {
    region.alias(names_in(input).at(0), read_argument(argument(next++)).items.at(0));
  }
  region.read_nodes();
  size_t returned = 0;
  for (const json& output : exported.at("outputs")) {
    for (const auto& name : names_in(output)) {
      alias(name, region.read_argument(body.at("outputs").at(returned++)).items.at(0));
    }
  }
}

}  // namespace jostle
