#include "models/compile.h"

#include "models/aliases.h"
#include "models/attention_forms.h"
#include "models/attention_masks.h"
#include "models/concatenations.h"
#include "models/convolution_groups.h"
#include "models/convolution_node.h"
#include "models/fold_norms.h"
#include "models/fuse_images.h"
#include "models/fuse_rows.h"
#include "models/layouts.h"
#include "models/linear_forms.h"
#include "models/precision.h"
#include "models/recalibration.h"
#include "models/retype.h"
#include "models/simplify.h"
#include "models/spelled_out.h"
#include "models/wide_copies.h"

namespace jostle {

Graph compile(const Model& model, const CompileOptions& options) {
  Graph graph = model.graph;
  insert_taps(graph, options.taps);
  graph.outputs = {graph.outputs[options.output]};
  resolve_sizes(graph, options.symbols);
  remove_dead_nodes(graph);
  const at::ScalarType dtype = dtype_of(options.plan.precision);
  if (dtype != model.native_dtype()) retype(graph, dtype);
  copy_written_sources(graph);
  if (options.recalibrates) make_norms_recalibrate(graph);
  if (options.plan.rewrites) {
    remove_identities(graph);
    remove_private_writes(graph);
  }
  if (options.plan.rewrites && tolerates_new_layouts(graph, model)) {
    relax_views(graph);
    drop_plain_attention_masks(graph);
    graph.may_overflow = may_overflow(options.plan.precision, options.gain);
    if (!graph.may_overflow) {
      join_spelled_out_operators(graph);
      join_attention(graph);
    }
    turn_products_into_linear(graph);
    move_gains_to_linear(graph);
    skip_unread_positions(graph);
    if (options.plan.folding) fold_batch_norms(graph, model, options.gain);
    fuse_row_operators(graph);
    fuse_image_operators(graph);
    widen_copies(graph);
    group_convolutions(graph);
    write_into_concatenations(graph, options.plan.lockstep);
  } else {
    restore_weight_layouts(graph, model);
  }
  return graph;
}

bool wants_channels_last(const Graph& graph, size_t input) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    return node.is({kFusedConvolution}) && node.value("input") == graph.inputs[input];
  });
}

Footprint footprint_of(const Graph& graph) {
  const auto roots = alias_roots(graph);
  const auto users = graph.users();
  std::vector<size_t> last_read(graph.values.size());
  for (size_t value = 0; value < users.size(); ++value) {
    size_t& last = last_read[roots[value]];
    if (!users[value].empty()) last = std::max(last, users[value].back());
  }
  Footprint footprint;
  uint64_t alive = 0;
  std::vector<uint64_t> freed_after(graph.nodes.size() + 1);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId result : graph.nodes[i].results) {
      if (roots[result] != result) continue;
      const uint64_t bytes = graph.values[result].bytes();
      alive += bytes;
      freed_after[std::max(last_read[result], i)] += bytes;
      footprint.traffic += bytes;
      footprint.largest = std::max(footprint.largest, bytes);
    }
    footprint.peak = std::max(footprint.peak, alive + graph.nodes[i].temporary_bytes);
    alive -= freed_after[i];
  }
  return footprint;
}

}  // namespace jostle
