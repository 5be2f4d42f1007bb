#include "models/concatenations.h"

#include <ATen/ops/cat.h>

#include <set>

#include "kernels/operators.h"
#include "models/aten_nodes.h"
#include "models/convolution_node.h"
#include "models/lockstep.h"
#include "models/patterns.h"

namespace jostle {

namespace {

Node empty_images_node(const Value& images, int64_t trials, ValueId result) {
  const auto run = [images, trials = trials > 1 ? trials : 0](Stack& stack) {
    stack = {empty_images(trials, images.sizes,
                          at::TensorOptions(images.dtype).device(stack[0].toDevice()))};
  };
  return {.op = "jostle::empty_images",
          .arguments = {Argument::constant(at::Device(at::kCPU))},
          .results = {result},
          .run = run,
          .makes_stack = true};
}

bool joins_images(const Node& cat, const Graph& graph) {
  return cat.is({"aten::cat", "aten::concat"}) && !cat.autocast && cat.constant("dim").isInt() &&
         (cat.constant("dim").toInt() + 4) % 4 == 1 &&
         std::ranges::all_of(cat.inputs(),
                             [&](ValueId part) { return is_known_image(graph.values[part]); });
}

// Under vmap, the result would not be channels-last.
void join_in_channels_last(Stack& stack) {
  std::vector<at::Tensor> parts = stack[0].toTensorVector();
  const at::Tensor widest = std::ranges::max(parts, {}, &at::Tensor::dim);
  for (at::Tensor& part : parts)
    part = (part.dim() < widest.dim() ? repeated(part, widest.size(0)) : part).movedim(-3, -1);
  stack = {at::cat(parts, -1).movedim(-1, -3)};
}

class Concatenations {
 public:
  Concatenations(Graph& graph, int64_t trials)
      : graph_(graph), trials_(trials), users_(graph.users()), makers_(makers_of(graph)) {
    for (size_t i = 0; i < graph.nodes.size(); ++i) {
      if (joins_channels(graph.nodes[i])) add_parts_of(i);
    }
  }

  // The last of a family is its widest.
  void rewrite() {
    while (!parts_.empty()) share_buffer(parts_.rbegin()->first);
    insert_nodes(graph_, insertions_);
  }

 private:
  // For each concatenation, by position: where its parts begin among the widest one's.
  using Family = std::map<size_t, size_t>;

  int64_t channels_of(ValueId value) const { return graph_.values[value].sizes[1]; }
  size_t position_of(ValueId value) const {
    return makers_[value] != nullptr ? makers_[value] - graph_.nodes.data() : SIZE_MAX;
  }

  bool joins_channels(const Node& cat) const {
    constexpr int64_t kChannelsPerVector = 8;
    return joins_images(cat, graph_) && std::ranges::all_of(cat.inputs(), [&](ValueId part) {
             return channels_of(part) % kChannelsPerVector == 0 &&
                    graph_.values[part].dtype == graph_.values[cat.results[0]].dtype;
           });
  }

  // A part that is a concatenation itself counts as its own parts.
  void add_parts_of(size_t cat) {
    std::vector<ValueId> parts;
    for (const ValueId input : graph_.nodes[cat].inputs()) {
      const auto inner = parts_.find(position_of(input));
      std::ranges::copy(inner != parts_.end() ? inner->second : std::vector{input},
                        std::back_inserter(parts));
    }
    if (std::set(parts.begin(), parts.end()).size() == parts.size()) parts_[cat] = parts;
  }

  Family family_of(size_t widest) const {
    const std::vector<ValueId>& all = parts_.at(widest);
    Family family;
    for (const auto& [cat, parts] : parts_) {
      if (const auto found = std::ranges::search(all, parts))
        family[cat] = found.begin() - all.begin();
    }
    return family;
  }

  // Any other reader would rather have the part dense, and so that one is copied.
  bool is_written_in_place(ValueId part, const Family& family) const {
    return makers_[part] != nullptr && makers_[part]->is({kFusedConvolution}) &&
           makers_[part]->value("residual") == kNoValue &&
           std::ranges::all_of(users_[part], [&](size_t user) { return family.contains(user); });
  }

  bool saves_half_the_copying(const std::vector<ValueId>& parts, const Family& family) const {
    int64_t balance = 0;
    for (const auto& [cat, first] : family) balance += channels_of(graph_.nodes[cat].results[0]);
    for (const ValueId part : parts)
      balance -= is_written_in_place(part, family) ? 0 : 2 * channels_of(part);
    return balance >= 0;
  }

  void share_buffer(size_t widest) {
    const std::vector<ValueId> parts = parts_.at(widest);
    const Family family = family_of(widest);
    if (!saves_half_the_copying(parts, family)) {
      parts_.erase(widest);
      return;
    }

    const Value whole = graph_.values[graph_.nodes[widest].results[0]];
    const ValueId buffer = graph_.add(whole);
    std::vector<int64_t> offsets{0};
    std::multimap<size_t, Node> copies;
    size_t earliest = widest;
    for (const ValueId part : parts) {
      if (is_written_in_place(part, family)) {
        write_into(*makers_[part], buffer, offsets.back(), channels_of(part));
        earliest = std::min(earliest, position_of(part));
      } else {
        const size_t needed_at = std::ranges::find_if(family, [&](const auto& member) {
                                   return std::ranges::count(parts_.at(member.first), part) != 0;
                                 })->first;
        Node& copy = copies.emplace(needed_at, convolution_node({{"input", part}}, {}))->second;
        copy.results = {graph_.add(graph_.values[part])};
        write_into(copy, buffer, offsets.back(), channels_of(part));
        earliest = std::min(earliest, needed_at);
      }
      offsets.push_back(offsets.back() + channels_of(part));
    }
    insertions_.emplace(earliest, empty_images_node(whole, trials_, buffer));
    insertions_.merge(copies);

    for (const auto& [cat, first] : family) {
      const ValueId result = graph_.nodes[cat].results[0];
      graph_.nodes[cat] =
          aten_node("aten::narrow", "",
                    {Argument::of(buffer), Argument::constant(1),
                     Argument::constant(offsets[first]), Argument::constant(channels_of(result))},
                    result);
      parts_.erase(cat);
    }
  }

  Graph& graph_;
  int64_t trials_;
  Run::Users users_;
  std::vector<Node*> makers_;
  std::map<size_t, std::vector<ValueId>>
      parts_;  // of the concatenations that are left, by position
  std::multimap<size_t, Node> insertions_;
};

}  // namespace

void write_into_concatenations(Graph& graph, int64_t trials) {
  // A write to a part or to the whole would show in the other.
  if (std::ranges::none_of(graph.nodes, &Node::writes)) Concatenations(graph, trials).rewrite();
  const auto makers = makers_of(graph);
  for (Node& cat : graph.nodes) {
    if (!joins_images(cat, graph) || std::ranges::none_of(cat.inputs(), [&](ValueId part) {
          return makers[part] != nullptr && makers[part]->is({kFusedConvolution});
        }))
      continue;
    cat.run = join_in_channels_last;
    cat.takes_stacks = true;
  }
}

}  // namespace jostle
