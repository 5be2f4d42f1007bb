#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>

#include "models/graph.h"

namespace jostle {

// Reads the nodes of one exported graph, or of one region nested in it, onto the end of a Graph.
class NodeReader {
 public:
  NodeReader(const nlohmann::json& exported, Graph& graph) : exported_(exported), graph_(graph) {}

  // Makes a value with the dtype and sizes that the exported graph gives for `name`.
  ValueId define(const std::string& name);
  void alias(const std::string& name, const Operand& operand) { scope_[name] = operand; }

  void read_nodes();
  Argument read_argument(const nlohmann::json& tagged) const;

 private:
  Operand read_operand(const std::string& tag, const nlohmann::json& content) const;
  void read_node(const nlohmann::json& exported);
  void inline_region(const nlohmann::json& exported);

  const nlohmann::json& exported_;
  Graph& graph_;
  std::map<std::string, Operand> scope_;
  std::optional<at::ScalarType> autocast_;
  int depth_ = 0;
};

}  // namespace jostle
