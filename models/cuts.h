// Where a forward pass can begin from activations that were kept from an earlier one.
#pragma once

#include "models/model.h"

namespace jostle {

struct Cut {
  size_t node = 0;            // the nodes before it that depend on the data are skipped
  std::vector<ValueId> kept;  // their results that later nodes read
  bool reads_inputs = false;
};

class CutFinder {
 public:
  // The graph must outlive it.
  explicit CutFinder(const Graph& graph);

  // The first node whose result depends on both the data and this tensor of the model.
  size_t first_reader(int32_t tensor) const;

  // The latest cut at or before the node.
  Cut cut_before(size_t node) const;

  // For each node, whether it depends on the data.
  const std::vector<bool>& data_nodes() const { return data_nodes_; }

 private:
  const Graph& graph_;
  std::vector<ValueId> roots_;
  std::vector<std::vector<size_t>> users_;
  std::vector<bool> data_nodes_;
  std::map<int32_t, size_t> first_readers_;
  std::vector<bool> cuttable_;  // by node, and one more for the end
};

}  // namespace jostle
