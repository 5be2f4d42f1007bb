#include "models/fuse_images.h"

#include "kernels/operators.h"
#include "models/aten_nodes.h"
#include "models/fold_norms.h"
#include "models/patterns.h"
#include "models/roles.h"

namespace jostle {

namespace {

bool is_known_image(const Value& value) { return value.sizes.size() == 4 && is_known_float(value); }

Extent size_of(const Value& images) {
  return {static_cast<int>(images.sizes[2]), static_cast<int>(images.sizes[3])};
}

std::optional<Extent> extent_of(const Node& node, std::string_view argument) {
  const auto pair = node.integers(argument);
  if (!pair || pair->empty()) return std::nullopt;
  return Extent{static_cast<int>(pair->front()), static_cast<int>(pair->back())};
}

std::optional<Window> window_of(const Node& node, Extent size) {
  const auto dilation = extent_of(node, "dilation");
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

// A fused convolution's arguments, in order.
enum Slot : uint8_t {
  kInput,
  kWeight,
  kBias,
  kResidual,
  kInto,
  kChannel,
  kGain,
  kShift,
  kMean,
  kVariance
};

class ImageFuser {
 public:
  ImageFuser(Graph& graph, int64_t trials) : graph_(graph), trials_(trials) {}

  void run() {
    for (const auto pass : {&ImageFuser::fuse_convolution, &ImageFuser::fuse_lone_norm,
                            &ImageFuser::write_into_concatenation, &ImageFuser::replace_pooling}) {
      rewrite_nodes(graph_,
                    [&](Node& node, const Run::Users& users) { (this->*pass)(node, users); });
      for (auto entry = insertions_.rbegin(); entry != insertions_.rend(); ++entry) {
        graph_.nodes.insert(graph_.nodes.begin() + static_cast<ptrdiff_t>(entry->first),
                            entry->second);
      }
      insertions_.clear();
    }
  }

 private:
  bool is_fusible_norm(const Node* norm, const Run::Users& users) const {
    return norm != nullptr && is_inference_norm(*norm) &&
           is_known_image(graph_.values[norm->results[0]]) &&
           std::all_of(norm->results.begin() + 1, norm->results.end(),
                       [&](ValueId statistic) { return users[statistic].empty(); });
  }

  static Node fused_node(const Node& first, bool convolves) {
    Node fused{.op = kFusedConvolution};
    for (const char* name : {"input", "weight", "bias", "residual", "into", "channel", "gain",
                             "shift", "mean", "variance"}) {
      fused.arguments.push_back(
          Argument::of(convolves || fused.arguments.empty() ? first.value(name) : kNoValue, name));
    }
    return fused;
  }

  static void add_norm(Node& fused, Convolution& settings, const Node& norm) {
    size_t slot = kGain;
    for (const char* name : {"weight", "bias", "running_mean", "running_var"})
      fused.arguments[slot++].items = {{norm.value(name), {}}};
    settings.norm.epsilon = norm.constant("eps").toDouble();
  }

  void finish(Run& run, Node fused, Convolution settings) {
    fused.arguments[kResidual].items = {{run.take_residual(), {}}};
    settings.activation = run.take_activation();
    const Value unpooled = graph_.values[run.result()];
    Node* pool = run.next({"aten::max_pool2d"});
    if (pool != nullptr && fused.value("weight") != kNoValue &&
        graph_.values[fused.value("input")].sizes[1] <= 4) {
      settings.pooling = pooling_of(*pool, graph_);
      if (settings.pooling) {
        fused.temporary_bytes = unpooled.bytes();
        run.take(*pool);
      }
    }
    fused.run = [settings, channels = unpooled.sizes[1]](Stack& stack) {
      const auto tensor = [&](Slot slot) { return tensor_or_none(stack[slot]); };
      Convolution call = settings;
      call.input = tensor(kInput);
      call.weight = tensor(kWeight);
      call.bias = tensor(kBias);
      call.residual = tensor(kResidual);
      call.norm = {tensor(kGain), tensor(kShift), tensor(kMean), tensor(kVariance),
                   settings.norm.epsilon};
      if (!stack[kInto].isNone())
        call.output = tensor(kInto).narrow(-3, stack[kChannel].toInt(), channels);
      stack = {fused_convolution(std::move(call))};
    };
    run.replace_with(std::move(fused));
  }

  void fuse_convolution(Node& conv, const Run::Users& users) {
    if (!is_convolution(conv) || is_transposed_convolution(conv) ||
        !is_known_image(graph_.values[conv.results[0]]) ||
        !is_known_image(graph_.values[conv.value("weight")]))
      return;
    const auto window = window_of(conv, size_of(graph_.values[conv.value("weight")]));
    const c10::IValue groups = conv.constant("groups");
    if (!window || !groups.isInt()) return;
    Convolution settings;
    settings.window = *window;
    settings.groups = groups.toInt();
    Node fused = fused_node(conv, true);
    Run run(graph_, users, conv);
    if (Node* norm = run.next({});
        is_fusible_norm(norm, users) && norm->value("input") == run.result()) {
      add_norm(fused, settings, *norm);
      run.take(*norm);
    }
    finish(run, std::move(fused), settings);
  }

  void fuse_lone_norm(Node& norm, const Run::Users& users) {
    if (!is_fusible_norm(&norm, users)) return;
    Convolution settings;
    Node fused = fused_node(norm, false);
    add_norm(fused, settings, norm);
    Run run(graph_, users, norm);
    finish(run, std::move(fused), settings);
  }

  void write_into_concatenation(Node& cat, const Run::Users& users) {
    if (!cat.is({"aten::cat", "aten::concat"}) || !is_known_image(graph_.values[cat.results[0]]) ||
        !cat.constant("dim").isInt() || (cat.constant("dim").toInt() + 4) % 4 != 1)
      return;
    const Value whole = graph_.values[cat.results[0]];
    std::vector<size_t> writers;
    for (const ValueId part : cat.inputs()) {
      const auto writer = std::ranges::find(graph_.nodes, std::vector{part}, &Node::results);
      constexpr int64_t kChannelsPerVector = 8;
      if (writer == graph_.nodes.end() || !writer->is({kFusedConvolution}) ||
          writer->value("residual") != kNoValue || users[part].size() != 1 ||
          graph_.values[part].dtype != whole.dtype ||
          graph_.values[part].sizes[1] % kChannelsPerVector != 0)
        return;
      writers.push_back(writer - graph_.nodes.begin());
    }

    const ValueId buffer = graph_.add(whole);
    const size_t earliest = std::ranges::min(writers);
    insertions_.emplace(earliest,
                        Node{.op = "jostle::empty_images",
                             .arguments = {Argument::constant(at::Device(at::kCPU))},
                             .results = {buffer},
                             .run =
                                 [whole, trials = trials_ > 1 ? trials_ : 0](Stack& stack) {
                                   stack = {empty_images(
                                       trials, whole.sizes,
                                       at::TensorOptions(whole.dtype).device(stack[0].toDevice()))};
                                 },
                             .makes_stack = true});
    int64_t channel = 0;
    for (const size_t writer : writers) {
      Node& conv = graph_.nodes[writer];
      conv.arguments[kInto] = {
          .name = "into", .items = {{buffer, {}}}, .aliased = true, .written = true};
      conv.arguments[kChannel] = Argument::constant(channel, "channel");
      channel += graph_.values[conv.results[0]].sizes[1];
    }
    cat = aten_node("aten::alias", "", {Argument::of(buffer)}, cat.results[0]);
  }

  void replace_pooling(Node& pool, const Run::Users& /*users*/) {
    const auto pooling = pooling_of(pool, graph_);
    if (!pooling) return;
    pool.op = "jostle::max_pool";
    pool.takes_stacks = true;
    pool.run = [pooling = *pooling](Stack& stack) {
      stack = {max_pool(stack[0].toTensor(), pooling)};
    };
  }

  Graph& graph_;
  int64_t trials_;
  std::multimap<size_t, Node> insertions_;  // by the position to insert before
};

}  // namespace

bool tolerates_new_layouts(const Graph& graph) {
  std::vector<ValueId> relaid;
  for (const Node& node : graph.nodes) {
    if (!is_convolution(node) && !is_inference_norm(node) &&
        !node.is({"aten::linear", "aten::max_pool2d"}))
      continue;
    const auto inputs = node.inputs();
    relaid.insert(relaid.end(), inputs.begin(), inputs.end());
  }
  const auto affected = graph.downstream_of(relaid);
  return std::ranges::none_of(graph.nodes, [&](const Node& node) {
    // Whether a write shows through a reshape depends on whether that had to copy.
    const bool sees_layout =
        node.writes() || node.op.starts_with("aten::as_strided") ||
        node.is({"aten::sym_stride", "aten::view_as_complex", "aten::_reshape_alias"}) ||
        (node.is({"aten::view"}) && (!node.overload.empty() || node.autocast));
    return sees_layout &&
           std::ranges::any_of(node.inputs(), [&](ValueId input) { return affected[input]; });
  });
}

void relax_views(Graph& graph) {
  for (Node& view : graph.nodes) {
    if (!view.is({"aten::view", "aten::_unsafe_view", "aten::view_as"}) || !view.overload.empty() ||
        view.autocast)
      continue;
    view.run = [](Stack& stack) {
      const at::Tensor& self = stack[0].toTensor();
      stack = {stack[1].isTensor() ? self.reshape_as(stack[1].toTensor())
                                   : self.reshape(stack[1].toIntVector())};
    };
  }
}

void fuse_image_operators(Graph& graph, int64_t trials) { ImageFuser(graph, trials).run(); }

}  // namespace jostle
