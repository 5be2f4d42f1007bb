#include "models/fuse_images.h"

#include "kernels/operators.h"
#include "models/aten_nodes.h"
#include "models/roles.h"

namespace jostle {
namespace {

using Stack = std::vector<c10::IValue>;

bool is_known_image(const Value& value) {
  return value.sizes.size() == 4 && value.has_known_sizes() && value.bytes() > 0 &&
         has_storage(value.dtype);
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
    if (both_sides.height % 2 == 0 && both_sides.width % 2 == 0) {
      padding = {both_sides.height / 2, both_sides.width / 2};
    }
  }
  if (!dilation || !stride || !padding) return std::nullopt;
  return Window{size, *stride, *padding, *dilation};
}

at::Tensor tensor_or_none(const c10::IValue& value) {
  return value.isNone() ? at::Tensor() : value.toTensor();
}

// Its arguments are input, weight, bias, residual, and the tensor to write into with a channel.
Function convolution_function(Window window, int64_t groups, bool relu,
                              std::vector<int64_t> sizes) {
  return [=, sizes = std::move(sizes)](Stack& stack) {
    at::Tensor output = tensor_or_none(stack[4]);
    if (output.defined()) output = output.narrow(1, stack[5].toInt(), sizes[1]);
    stack = {fused_convolution({stack[0].toTensor(), stack[1].toTensor(), tensor_or_none(stack[2]),
                                tensor_or_none(stack[3]), output, window, groups, relu},
                               sizes)};
  };
}

class ImageFuser {
 public:
  explicit ImageFuser(Graph& graph) : graph_(graph) {}

  void run() {
    for (const auto pass : {&ImageFuser::fuse_convolution, &ImageFuser::write_into_concatenation,
                            &ImageFuser::replace_pooling, &ImageFuser::relax_view}) {
      users_ = graph_.users();
      for (size_t i = 0; i < graph_.nodes.size(); ++i) {
        if (!graph_.nodes[i].autocast) (this->*pass)(i);
      }
      apply_insertions();
    }
  }

 private:
  // The one node that reads a value, if it is one of `ops`.
  Node* sole_user(ValueId value, std::initializer_list<std::string_view> ops) {
    if (users_[value].size() != 1 || users_[value][0] == graph_.nodes.size()) return nullptr;
    Node& user = graph_.nodes[users_[value][0]];
    return user.is(ops) && !user.autocast ? &user : nullptr;
  }

  ValueId other_addend(const Node& add, ValueId value) const {
    const ValueId other = add.value(add.value("self") == value ? "other" : "self");
    const c10::IValue alpha = add.constant("alpha");
    const bool plain = other != kNoValue && alpha.isScalar() && alpha.toScalar().toDouble() == 1 &&
                       graph_.values[other].sizes == graph_.values[value].sizes &&
                       graph_.values[other].dtype == graph_.values[value].dtype;
    return plain ? other : kNoValue;
  }

  void fuse_convolution(size_t position) {
    Node& conv = graph_.nodes[position];
    if (!is_convolution(conv) || is_transposed_convolution(conv) ||
        !is_known_image(graph_.values[conv.results[0]]) ||
        !is_known_image(graph_.values[conv.value("weight")])) {
      return;
    }
    const auto& filter = graph_.values[conv.value("weight")].sizes;
    const auto window = window_of(conv, {static_cast<int>(filter[2]), static_cast<int>(filter[3])});
    const c10::IValue groups = conv.constant("groups");
    if (!window || !groups.isInt()) return;

    Node fused{.op = kFusedConvolution, .modules = conv.modules};
    for (const char* name : {"input", "weight", "bias"}) {
      fused.arguments.push_back(Argument::of(conv.value(name), name));
    }
    // The fused node takes the place of the last one, where all its operands exist.
    Node* last = &conv;
    const auto absorb = [&](Node* next) { *std::exchange(last, next) = {}; };
    ValueId residual = kNoValue;
    if (Node* add = sole_user(last->results[0], {"aten::add"})) {
      residual = other_addend(*add, last->results[0]);
      if (residual != kNoValue) absorb(add);
    }
    Node* relu = sole_user(last->results[0], {"aten::relu"});
    if (relu != nullptr) absorb(relu);
    fused.arguments.push_back(Argument::of(residual, "residual"));
    fused.arguments.push_back(Argument::of(kNoValue, "into"));
    fused.arguments.push_back(Argument::constant(0, "channel"));
    fused.results = last->results;
    fused.run = convolution_function(*window, groups.toInt(), relu != nullptr,
                                     graph_.values[fused.results[0]].sizes);
    *last = std::move(fused);
  }

  void write_into_concatenation(size_t position) {
    Node& cat = graph_.nodes[position];
    if (!cat.is({"aten::cat", "aten::concat"}) || !is_known_image(graph_.values[cat.results[0]]) ||
        !cat.constant("dim").isInt() || (cat.constant("dim").toInt() + 4) % 4 != 1) {
      return;
    }
    const Value whole = graph_.values[cat.results[0]];
    std::vector<size_t> writers;
    for (const ValueId part : cat.inputs()) {
      const auto writer = std::ranges::find(graph_.nodes, std::vector{part}, &Node::results);
      constexpr int64_t kChannelsPerVector = 8;
      if (writer == graph_.nodes.end() || !writer->is({kFusedConvolution}) ||
          writer->value("residual") != kNoValue || users_[part].size() != 1 ||
          graph_.values[part].dtype != whole.dtype ||
          graph_.values[part].sizes[1] % kChannelsPerVector != 0) {
        return;
      }
      writers.push_back(writer - graph_.nodes.begin());
    }
    const ValueId buffer = graph_.add(whole);
    const size_t earliest = std::ranges::min(writers);
    insertions_.emplace(earliest,
                        Node{.op = "jostle::empty_images",
                             .arguments = {Argument::of(graph_.nodes[earliest].value("weight"))},
                             .results = {buffer},
                             .run = [sizes = whole.sizes](Stack& stack) {
                               stack = {empty_images(sizes, stack[0].toTensor().options())};
                             }});
    int64_t channel = 0;
    for (const size_t writer : writers) {
      Node& conv = graph_.nodes[writer];
      conv.arguments[4] = {
          .name = "into", .items = {{buffer, {}}}, .aliased = true, .written = true};
      conv.arguments[5] = Argument::constant(channel, "channel");
      channel += graph_.values[conv.results[0]].sizes[1];
    }
    cat = aten_node("aten::alias", "", {Argument::of(buffer)}, cat.results[0]);
  }

  void replace_pooling(size_t position) {
    Node& pool = graph_.nodes[position];
    if (!pool.is({"aten::max_pool2d"}) || !is_known_image(graph_.values[pool.results[0]])) return;
    const auto size = extent_of(pool, "kernel_size");
    const auto window = size ? window_of(pool, *size) : std::nullopt;
    if (!window) return;
    pool.op = "jostle::max_pool";
    pool.run = [window = *window, ceil_mode = pool.constant("ceil_mode").toBool(),
                sizes = graph_.values[pool.results[0]].sizes](Stack& stack) {
      stack = {max_pool(stack[0].toTensor(), window, ceil_mode, sizes)};
    };
  }

  // A view that worked on the exported layout may need a copy on this one.
  void relax_view(size_t position) {
    Node& view = graph_.nodes[position];
    if (view.is({"aten::view", "aten::_unsafe_view", "aten::view_as"}) && view.overload.empty()) {
      view.run = [](Stack& stack) {
        const at::Tensor& self = stack[0].toTensor();
        stack = {stack[1].isTensor() ? self.reshape_as(stack[1].toTensor())
                                     : self.reshape(stack[1].toIntVector())};
      };
    }
  }

  void apply_insertions() {
    for (auto entry = insertions_.rbegin(); entry != insertions_.rend(); ++entry) {
      graph_.nodes.insert(graph_.nodes.begin() + static_cast<ptrdiff_t>(entry->first),
                          entry->second);
    }
    insertions_.clear();
    std::erase_if(graph_.nodes, [](const Node& node) { return node.op.empty(); });
  }

  Graph& graph_;
  std::vector<std::vector<size_t>> users_;
  std::multimap<size_t, Node> insertions_;  // by the position to insert before
};

}  // namespace

bool tolerates_channels_last(const Graph& graph) {
  std::vector<ValueId> relaid;
  for (const Node& node : graph.nodes) {
    if (!is_convolution(node)) continue;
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

void fuse_image_operators(Graph& graph) { ImageFuser(graph).run(); }

}  // namespace jostle
