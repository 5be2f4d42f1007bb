#include "models/cuts.h"

#include "models/aliases.h"

namespace jostle {
namespace {

// Memory that data is written into holds data under all its names, so this goes by alias roots.
std::vector<bool> nodes_that_see_data(const Graph& graph, const std::vector<ValueId>& roots) {
  std::vector<bool> holds_data(graph.values.size());
  for (const ValueId input : graph.inputs) holds_data[roots[input]] = true;
  const auto is_data = [&](ValueId value) { return holds_data[roots[value]]; };
  std::vector<bool> sees_data(graph.nodes.size());
  for (bool grew = true; std::exchange(grew, false);) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      const Node& node = graph.nodes[i];
      if (sees_data[i] || !(std::ranges::any_of(node.inputs(), is_data) ||
                            std::ranges::any_of(node.results, is_data)))
        continue;
      sees_data[i] = grew = true;
      for (const auto& reached : {node.results, node.written()}) {
        for (const ValueId value : reached) holds_data[roots[value]] = true;
      }
    }
  }
  return sees_data;
}

}  // namespace

CutFinder::CutFinder(const Graph& graph)
    : graph_(graph),
      roots_(alias_roots(graph)),
      users_(graph.users()),
      data_nodes_(nodes_that_see_data(graph, roots_)),
      cuttable_(graph.nodes.size() + 1, true) {
  const size_t end = graph.nodes.size();
  std::vector<size_t> reaches_data(graph.values.size(), end);  // by root
  std::vector<size_t> made_at(graph.values.size(), end);       // by root
  for (size_t i = end; i-- > 0;) {
    const Node& node = graph.nodes[i];
    size_t reached = data_nodes_[i] ? i : end;
    for (const auto& affected : {node.results, node.written()}) {
      for (const ValueId value : affected) reached = std::min(reached, reaches_data[roots_[value]]);
    }
    for (const ValueId input : node.inputs())
      reaches_data[roots_[input]] = std::min(reaches_data[roots_[input]], reached);
    for (const ValueId result : node.results) made_at[roots_[result]] = i;
  }

  // A kept value serves many trials, so nothing after the cut may write to it.
  for (size_t i = 0; i < end; ++i) {
    for (const ValueId written :
         data_nodes_[i] ? graph.nodes[i].written() : std::vector<ValueId>{}) {
      for (size_t node = made_at[roots_[written]] + 1; node <= i; ++node) cuttable_[node] = false;
    }
  }

  for (const WeightUse& use : graph.weights) {
    std::vector<int32_t> tensors{use.tensor};
    if (use.fold) {
      const FoldedNorm& fold = graph.folds[*use.fold];
      tensors.insert(tensors.end(), {fold.gain, fold.shift, fold.conv_bias});
    }
    for (const int32_t tensor : tensors)
      first_readers_[tensor] = std::min(first_reader(tensor), reaches_data[roots_[use.value]]);
  }
}

size_t CutFinder::first_reader(int32_t tensor) const {
  const auto found = first_readers_.find(tensor);
  return found == first_readers_.end() ? graph_.nodes.size() : found->second;
}

Cut CutFinder::cut_before(size_t node) const {
  while (!cuttable_[node]) --node;
  Cut cut{node};
  for (size_t i = 0; i < node; ++i) {
    for (const ValueId result : graph_.nodes[i].results) {
      if (data_nodes_[i] && !users_[result].empty() && users_[result].back() >= node)
        cut.kept.push_back(result);
    }
  }
  cut.reads_inputs = std::ranges::any_of(graph_.inputs, [&](ValueId input) {
    return !users_[input].empty() && users_[input].back() >= node;
  });
  return cut;
}

}  // namespace jostle
