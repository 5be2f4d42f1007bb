#include "models/fuse_images.h"

#include "kernels/operators.h"
#include "models/convolution_node.h"
#include "models/fold_norms.h"
#include "models/patterns.h"
#include "models/roles.h"

namespace jostle {

namespace {

Extent size_of(const Value& images) {
  return {static_cast<int>(images.sizes[2]), static_cast<int>(images.sizes[3])};
}

std::optional<Extent> extent_of(const Node& node, std::string_view argument) {
  const auto pair = node.integers(argument);
  if (!pair || pair->empty()) return std::nullopt;
  return Extent{static_cast<int>(pair->front()), static_cast<int>(pair->back())};
}

std::optional<Window> window_of(const Node& node, Extent size) {
  const auto dilation =
      node.find("dilation") != nullptr ? extent_of(node, "dilation") : kOnePixel.dilation;
  auto stride = extent_of(node, "stride");
  auto padding = extent_of(node, "padding");
  if (node.integers("stride") == std::vector<int64_t>{}) stride = size;
  if (const c10::IValue named = node.constant("padding"); named.isString() && dilation) {
    const Extent both_sides =
        named.toStringRef() == "same"
            ? Extent{dilation->height * (size.height - 1), dilation->width * (size.width - 1)}
            : Extent{0, 0};
    if (both_sides.height % 2 == 0 && both_sides.width % 2 == 0)
      padding = {both_sides.height / 2, both_sides.width / 2};
  }
  if (!dilation || !stride || !padding) return std::nullopt;
  return Window{size, *stride, *padding, *dilation};
}

std::optional<Pooling> pooling_of(const Node& pool, const Graph& graph) {
  if (!pool.is({"aten::max_pool2d"}) || !is_known_image(graph.values[pool.results[0]]))
    return std::nullopt;
  const auto size = extent_of(pool, "kernel_size");
  const auto window = size ? window_of(pool, *size) : std::nullopt;
  if (!window) return std::nullopt;
  return Pooling{*window, pool.constant("ceil_mode").toBool(),
                 size_of(graph.values[pool.results[0]])};
}

// Only where all windows are the same size and lie inside the image.
std::optional<Pooling> averaging_of(const Node& pool, const Graph& graph) {
  if (!pool.is({"aten::avg_pool2d", "aten::adaptive_avg_pool2d", "aten::mean"}))
    return std::nullopt;
  const Value& input = graph.values[pool.value("self")];
  const Value& output = graph.values[pool.results[0]];
  if (!is_known_image(input) || !is_known_image(output) || input.dtype != output.dtype)
    return std::nullopt;
  Pooling pooling{kOnePixel, false, size_of(output), /*averages=*/true};
  if (!pool.is({"aten::avg_pool2d"})) {
    pooling.window.size = size_of(input);
    return output.sizes == std::vector<int64_t>{input.sizes[0], input.sizes[1], 1, 1}
               ? std::optional(pooling)
               : std::nullopt;
  }
  const auto size = extent_of(pool, "kernel_size");
  const auto window = size ? window_of(pool, *size) : std::nullopt;
  if (!window || window->padding != kOnePixel.padding || pool.constant("ceil_mode").toBool() ||
      !pool.constant("divisor_override").isNone())
    return std::nullopt;
  pooling.window = *window;
  return pooling;
}

void replace_pooling(Node& node, const Graph& graph) {
  auto pooling = pooling_of(node, graph);
  if (!pooling) pooling = averaging_of(node, graph);
  if (!pooling) return;
  node.op = "jostle::pool";
  node.takes_stacks = true;
  node.run = [pooling = *pooling](Stack& stack) { stack = {pool(stack[0].toTensor(), pooling)}; };
}

// Builds one fused convolution from the nodes that follow its first.
class Fusion {
 public:
  Fusion(Graph& graph, const Run::Users& users, Node& first)
      : graph_(graph), users_(users), run_(graph, users, first), first_(first) {}

  void grow() {
    if (const auto window = window_of_convolution(&first_)) {
      operands_["input"] = first_.value("input");
      finish_convolution(first_, *window);
    } else if (is_fusible_norm(&first_)) {
      begin_with_norm();
    } else if (first_.is({"aten::mul"})) {
      begin_with_gate(first_);
    }
  }

 private:
  bool is_fusible_norm(const Node* norm) const {
    return norm != nullptr && is_inference_norm(*norm) &&
           is_known_image(graph_.values[norm->results[0]]) &&
           std::all_of(norm->results.begin() + 1, norm->results.end(),
                       [&](ValueId statistic) { return users_[statistic].empty(); });
  }

  std::optional<Window> window_of_convolution(const Node* conv) const {
    if (conv == nullptr || !is_convolution(*conv) || is_transposed_convolution(*conv) ||
        !is_known_image(graph_.values[conv->results[0]]) ||
        !is_known_image(graph_.values[conv->value("weight")]) || !conv->constant("groups").isInt())
      return std::nullopt;
    return window_of(*conv, size_of(graph_.values[conv->value("weight")]));
  }

  // Takes in a 1×1 convolution, if that is what comes next.
  std::optional<Node> take_pointwise() {
    Node* conv = run_.next({});
    if (window_of_convolution(conv) != kOnePixel || conv->constant("groups").toInt() != 1 ||
        conv->value("input") != run_.result())
      return std::nullopt;
    run_.take(*conv);
    return *conv;
  }

  void add_norm(const Node& norm, const std::string& prefix, BatchNorm& settings) {
    operands_[prefix + "gain"] = norm.value("weight");
    operands_[prefix + "shift"] = norm.value("bias");
    operands_[prefix + "mean"] = norm.value("running_mean");
    operands_[prefix + "variance"] = norm.value("running_var");
    settings.epsilon = norm.constant("eps").toDouble();
  }

  void begin_with_norm() {
    const Node norm = first_;
    operands_["input"] = norm.value("input");
    const ValueId residual = run_.take_residual();
    const Activation activation = run_.take_activation();
    const auto conv =
        residual == kNoValue && activation <= Activation::kRelu6 ? take_pointwise() : std::nullopt;
    if (conv) {
      add_norm(norm, "input_", settings_.input_norm);
      settings_.input_activation = activation;
      finish_convolution(*conv, kOnePixel);
      return;
    }
    add_norm(norm, "", settings_.norm);
    operands_["residual"] = residual;
    settings_.activation = activation;
    run_.replace_with(convolution_node(operands_, settings_));
  }

  void begin_with_gate(const Node& product) {
    const Value& result = graph_.values[product.results[0]];
    ValueId input = product.value("self");
    ValueId gate = product.value("other");
    if (!is_known_image(result) || input == kNoValue || gate == kNoValue) return;
    if (graph_.values[input].sizes != result.sizes) std::swap(input, gate);
    if (graph_.values[input].sizes != result.sizes ||
        graph_.values[gate].sizes != std::vector<int64_t>{result.sizes[0], result.sizes[1], 1, 1} ||
        graph_.values[input].dtype != graph_.values[gate].dtype)
      return;
    operands_ = {{"input", input}, {"gate", gate}};
    if (const auto conv = take_pointwise()) finish_convolution(*conv, kOnePixel);
  }

  void finish_convolution(const Node& conv, const Window& window) {
    operands_["weight"] = conv.value("weight");
    operands_["bias"] = conv.value("bias");
    settings_.window = window;
    settings_.groups = conv.constant("groups").toInt();
    if (Node* norm = run_.next({});
        is_fusible_norm(norm) && norm->value("input") == run_.result()) {
      add_norm(*norm, "", settings_.norm);
      run_.take(*norm);
    }
    operands_["residual"] = run_.take_residual();
    settings_.activation = run_.take_activation();
    const Value& input = graph_.values[operands_["input"]];
    // A back end with no kernel for the whole keeps the results of its parts.
    uint64_t temporary_bytes =
        operands_.contains("gate") || operands_.contains("input_mean") ? input.bytes() : 0;
    if (Node* pool = run_.next({"aten::max_pool2d"}); pool != nullptr && input.sizes[1] <= 4) {
      settings_.pooling = pooling_of(*pool, graph_);
      if (settings_.pooling) {
        temporary_bytes += graph_.values[run_.result()].bytes();
        run_.take(*pool);
      }
    }
    Node fused = convolution_node(operands_, settings_);
    fused.temporary_bytes = temporary_bytes;
    run_.replace_with(std::move(fused));
  }

  Graph& graph_;
  const Run::Users& users_;
  Run run_;
  const Node& first_;  // is emptied when the run takes in another
  Operands operands_;
  Convolution settings_;
};

}  // namespace

void fuse_image_operators(Graph& graph) {
  rewrite_nodes(graph,
                [&](Node& node, const Run::Users& users) { Fusion(graph, users, node).grow(); });
  rewrite_nodes(graph,
                [&](Node& node, const Run::Users& /*users*/) { replace_pooling(node, graph); });
}

}  // namespace jostle
