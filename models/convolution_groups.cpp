#include "models/convolution_groups.h"

#include "kernels/operators.h"
#include "models/convolution_node.h"
#include "models/patterns.h"

namespace jostle {

namespace {

// A convolution without groups, pooling, or anything before it.
bool is_groupable(const Node* node) {
  const Convolution* settings = node != nullptr ? settings_of(*node) : nullptr;
  return settings != nullptr && settings->groups == 1 && !settings->pooling &&
         node->value("weight") != kNoValue && node->value("gate") == kNoValue &&
         node->value("input_mean") == kNoValue;
}

class Grouper {
 public:
  explicit Grouper(Graph& graph) : graph_(graph), makers_(makers_of(graph)) {}

  void group_around(Node& main, const Run::Users& users) {
    if (!is_groupable(&main) || main.value("residual") == kNoValue) return;
    Node* shortcut = shortcut_of(main, users);
    Node* follower = follower_of(main, users);
    if (shortcut == nullptr && follower == nullptr) return;

    Node joined = main;
    joined.op = "jostle::convolutions";
    ConvolutionGroup settings{.main = *settings_of(main)};
    const auto take_in = [&](Node& other) {
      for (const Argument& argument : other.arguments)
        joined.arguments.push_back(Argument::of(argument.items[0].value));
      return *settings_of(std::exchange(other, {}));
    };
    if (shortcut != nullptr) {
      joined.temporary_bytes = graph_.values[shortcut->results[0]].bytes();
      argument_of(joined, "residual").items = {{}};
      settings.shortcut = take_in(*shortcut);
    }
    if (follower != nullptr) {
      joined.results.push_back(follower->results[0]);
      argument_of(*follower, "input").items = {{}};
      settings.follower = take_in(*follower);
    }
    joined.run = [settings, each = main.arguments.size()](Stack& stack) {
      ConvolutionGroup group{.main = with_operands(settings.main, stack.data())};
      if (settings.shortcut) group.shortcut = with_operands(*settings.shortcut, &stack[each]);
      if (settings.follower)
        group.follower = with_operands(*settings.follower, &stack[stack.size() - each]);
      const auto results = fused_convolutions(std::move(group));
      stack.assign(results.begin(), results.end());
    };
    main = std::move(joined);
  }

 private:
  int64_t channels_of(const Node& node) const { return graph_.values[node.results[0]].sizes[1]; }

  Node* shortcut_of(const Node& main, const Run::Users& users) const {
    Node* maker = makers_[main.value("residual")];
    if (!is_groupable(maker) || users[main.value("residual")].size() != 1) return nullptr;
    const Convolution& settings = *settings_of(*maker);
    const bool fits =
        settings.window.size == kOnePixel.size && settings.window.padding == kOnePixel.padding &&
        settings.activation == Activation::kNone && maker->value("residual") == kNoValue &&
        maker->value("mean") == kNoValue && main.value("mean") == kNoValue;
    return fits ? maker : nullptr;
  }

  Node* follower_of(const Node& main, const Run::Users& users) const {
    const ValueId result = main.results[0];
    if (settings_of(main)->window != kOnePixel ||
        channels_of(main) % ConvolutionGroup::kFedAtOnce != 0)
      return nullptr;
    for (const size_t user : users[result]) {
      Node* node = user < graph_.nodes.size() ? &graph_.nodes[user] : nullptr;
      if (!is_groupable(node) || node->value("input") != result ||
          settings_of(*node)->window != kOnePixel ||
          channels_of(*node) > std::min(ConvolutionGroup::kWidestFollower, channels_of(main)) ||
          node->value("residual") != kNoValue)
        continue;
      // It will run earlier than it did.
      if (std::ranges::all_of(node->inputs(), [&](ValueId input) {
            return input == result || makers_[input] == nullptr;
          }))
        return node;
    }
    return nullptr;
  }

  Graph& graph_;
  std::vector<Node*> makers_;
};

}  // namespace

void group_convolutions(Graph& graph) {
  if (std::ranges::any_of(graph.nodes, &Node::writes)) return;
  Grouper grouper(graph);
  rewrite_nodes(graph,
                [&](Node& node, const Run::Users& users) { grouper.group_around(node, users); });
}

}  // namespace jostle
