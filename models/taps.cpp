#include "models/taps.h"

#include <numeric>
#include <set>

#include "kernels/backend.h"
#include "support/errors.h"

namespace jostle {
namespace {

constexpr size_t kToTheEnd = SIZE_MAX;

// One call of a module.
struct Call {
  std::string module;
  size_t begin;
  size_t end;
  int depth;
};

std::vector<Call> calls_in(const Graph& graph) {
  std::vector<Call> calls;
  std::vector<size_t> running;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    const Node& node = graph.nodes[i];
    // Export puts size arithmetic wherever it first needs it, without saying whose it is.
    if (std::ranges::none_of(node.results,
                             [&](ValueId result) { return graph.values[result].is_tensor(); }))
      continue;
    for (size_t depth = 0; depth < node.modules.size(); ++depth) {
      if (depth >= running.size() || calls[running[depth]].module != node.modules[depth]) {
        running.resize(depth);
        running.push_back(calls.size());
        calls.push_back({node.modules[depth], i, i, static_cast<int>(depth)});
      }
      calls[running[depth]].end = i + 1;
    }
    running.resize(node.modules.size());
  }
  for (Call& call : calls) call.module.resize(std::min(call.module.find('@'), call.module.size()));
  return calls;
}

class TapFinder {
 public:
  explicit TapFinder(const Graph& graph)
      : graph_(graph), users_(graph.users()), sees_data_(graph.downstream_of(graph.inputs)) {}

  std::vector<Tap> taps;

  // Returns whether the value can be tapped. Index tensors and constants cannot.
  bool add(const std::string& name, Tap tap) {
    if (!sees_data_[tap.value] || !has_storage(graph_.values[tap.value].dtype)) return false;
    const int seen = ++seen_[name];
    tap.name = seen == 1 ? name : concat(name, "#", seen);
    taps.push_back(std::move(tap));
    return true;
  }

  bool add_call(const Call& call, Subject subject) {
    std::set<ValueId> made;
    std::set<ValueId> taken;
    for (size_t i = call.begin; i < call.end; ++i) {
      for (const ValueId input : graph_.nodes[i].inputs()) {
        if (!made.contains(input)) taken.insert(input);
      }
      made.insert(graph_.nodes[i].results.begin(), graph_.nodes[i].results.end());
    }
    bool any = false;
    for (const ValueId value : subject == Subject::kInput ? taken : made) {
      if (subject == Subject::kInput) {
        any |= add(call.module + ":input", {"", value, call.begin, call.end, 1 + call.depth});
      } else if (!users_[value].empty() && users_[value].back() >= call.end) {
        any |= add(call.module + ":output", {"", value, call.end, kToTheEnd, -1 - call.depth});
      }
    }
    return any;
  }

 private:
  const Graph& graph_;
  std::vector<std::vector<size_t>> users_;
  std::vector<bool> sees_data_;
  std::map<std::string, int> seen_;
};

}  // namespace

std::vector<std::string> module_names(const Model& model) {
  std::vector<std::string> names;
  for (const Call& call : calls_in(model.graph)) {
    if (std::ranges::count(names, call.module) == 0) names.push_back(call.module);
  }
  return names;
}

std::vector<Tap> module_taps(const Model& model, Subject subject, const Selector& selector,
                             const std::string& where) {
  const auto names = module_names(model);
  for (const auto& [key, globs] :
       {std::pair{".modules", selector.targets}, {".exclude", selector.exclude}}) {
    for (const auto& glob : globs) {
      if (std::ranges::any_of(names, [&](const auto& name) { return glob_matches(glob, name); }))
        continue;
      const auto close = nearest(glob, names);
      refuse(where, key, " has '", glob, "', which matches no module.",
             close ? concat(" Did you mean '", *close, "'?") : "", " 'jostle inspect ",
             model.path.string(), "' lists them.");
    }
  }

  TapFinder finder(model.graph);
  std::set<std::string> served;
  for (size_t i = 0; i < model.input_names.size() && selector.targets.empty(); ++i) {
    finder.add(model.input_names[i], {"", model.graph.inputs[i], 0, kToTheEnd, 0});
  }
  for (const Call& call : calls_in(model.graph)) {
    if (!any_glob_matches(selector.targets, call.module) ||
        any_glob_matches(selector.exclude, call.module) || !finder.add_call(call, subject))
      continue;
    served.insert(call.module);
  }
  const bool all_served = std::ranges::all_of(selector.targets, [&](const auto& glob) {
    return std::ranges::any_of(served, [&](const auto& name) { return glob_matches(glob, name); });
  });
  if (!all_served || finder.taps.empty()) {
    refuse(where, " selects ", selector.targets.empty() ? "a model" : "modules",
           " with no floating-point ", subject == Subject::kInput ? "input" : "output",
           " that depends on the data. Index tensors cannot be disturbed; choose an embedding's "
           "output instead.");
  }
  return finder.taps;
}

std::vector<Tap> activation_function_taps(const Model& model) {
  static const std::set<std::string> functions{
      "aten::relu", "aten::relu6",     "aten::hardtanh", "aten::leaky_relu", "aten::prelu",
      "aten::elu",  "aten::selu",      "aten::celu",     "aten::gelu",       "aten::silu",
      "aten::mish", "aten::hardswish", "aten::softplus", "aten::tanh"};
  TapFinder finder(model.graph);
  for (size_t i = 0; i < model.graph.nodes.size(); ++i) {
    const Node& node = model.graph.nodes[i];
    if (functions.contains(node.op.substr(0, node.op.find_last_not_of('_') + 1))) {
      finder.add(node.op, {"", node.results.at(0), i + 1, kToTheEnd, 0});
    }
  }
  return finder.taps;
}

void insert_taps(Graph& graph, const std::vector<Tap>& taps) {
  std::vector<size_t> order(taps.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {},
                           [&](size_t i) { return std::pair(taps[i].begin, taps[i].order); });

  // What each exported value is read as, innermost tap last.
  std::map<ValueId, std::vector<std::pair<ValueId, size_t>>> stand_ins;
  const auto current = [&](ValueId value, size_t position) {
    auto& stack = stand_ins[value];
    while (!stack.empty() && stack.back().second <= position) stack.pop_back();
    return stack.empty() ? value : stack.back().first;
  };
  std::vector<Node> nodes;
  auto next = order.begin();
  for (size_t position = 0; position <= graph.nodes.size(); ++position) {
    for (; next != order.end() && taps[*next].begin == position; ++next) {
      const Tap& tap = taps[*next];
      const ValueId result = graph.add(graph.values[tap.value]);
      nodes.push_back({.op = kTapOperator,
                       .arguments = {Argument::of(current(tap.value, position), "self"),
                                     Argument::constant(static_cast<int64_t>(*next), "tap")},
                       .results = {result}});
      stand_ins[tap.value].emplace_back(result, tap.end);
    }
    if (position == graph.nodes.size()) break;
    for (Argument& argument : nodes.emplace_back(std::move(graph.nodes[position])).arguments) {
      for (Operand& item : argument.items) item.value = current(item.value, position);
    }
  }
  for (ValueId& output : graph.outputs) output = current(output, graph.nodes.size());
  graph.nodes = std::move(nodes);
}

TapShape TapShape::of(const Value& value, const std::string& name, const std::string& batch_symbol,
                      int64_t batch) {
  const auto rank = std::ssize(value.sizes);
  TapShape shape;
  const auto counts_samples = [&](int64_t axis) {
    return value.sizes[axis] % batch == 0 &&
           (batch_symbol.empty() ||
            value.size_expressions[axis].find("'" + batch_symbol + "'") != std::string::npos);
  };
  while (shape.batch_axis < rank && !counts_samples(shape.batch_axis)) ++shape.batch_axis;
  const int64_t size = c10::multiply_integers(value.sizes) / batch;
  if (shape.batch_axis == rank || !value.has_known_sizes() || size == 0 || size > INT32_MAX) {
    refuse("the activation '", name, "' is [", join(value.sizes),
           "], which is not a fixed number of values for each sample. Exclude its module.");
  }
  shape.channel_axis = rank >= 4 && shape.batch_axis == 0 ? 1 : rank - 1;
  const auto channels = static_cast<uint32_t>(
      shape.channel_axis == shape.batch_axis ? 1 : value.sizes[shape.channel_axis]);
  const auto elements = static_cast<uint32_t>(size);
  shape.geometry = {elements, channels, Divider(1), Divider(channels), Divider(elements)};
  return shape;
}

}  // namespace jostle
