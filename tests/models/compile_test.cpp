// The random-graph tests show that rewrites change no result. These show that they happen.
#include "models/compile.h"

#include <ATen/core/Tensor.h>

#include "models/precision.h"
#include "support/text.h"
#include "tests/harness.h"

namespace jostle::test {

namespace {

Graph compiled(const std::string& name, Precision precision, double gain = 1) {
  Plan plan;
  plan.precision = precision;
  plan.rewrites = true;
  return compile(load_model(fixture(name + ".pt2")), {.plan = plan, .output = 0, .gain = gain});
}

Graph compiled_blocks(int seed) { return compiled(concat("blocks_", seed), Precision::kFp32); }

TEST_CASE("concatenations, gates, shortcuts, layer scales and transposed weights are all fused") {
  for (int seed = 0; seed < 3; ++seed) {
    const Graph graph = compiled_blocks(seed);
    const auto count = [&](const char* op) {
      return std::ranges::count(graph.nodes, op, &Node::op);
    };
    const auto given = [&](const char* argument) {
      return std::ranges::count_if(
          graph.nodes, [&](const Node& node) { return node.value(argument) != kNoValue; });
    };
    CAPTURE(seed);
    for (const char* op :
         {"aten::cat", "aten::conv2d", "aten::addmm", "aten::matmul", "aten::avg_pool2d",
          "aten::adaptive_avg_pool2d", "aten::add", "aten::pad", "aten::rsqrt"})
      CHECK_MESSAGE(count(op) == 0, std::string(op));
    CHECK(count("jostle::empty_images") == 1);
    CHECK(count("jostle::convolutions") == 1);
    CHECK(count("jostle::rotation") == 2);
    CHECK(count("aten::contiguous") == 0);  // the channel shuffle had one
    CHECK(given("gate") == 1);
  }
}

TEST_CASE("attention keeps its mask unless that is open or causal whatever the data") {
  for (int seed = 0; seed < 4; ++seed) {
    const Graph graph = compiled_blocks(seed);
    const auto attention =
        std::ranges::find(graph.nodes, "aten::scaled_dot_product_attention", &Node::op);
    REQUIRE(attention != graph.nodes.end());
    CAPTURE(seed);
    CHECK((attention->value("attn_mask") == kNoValue) == (seed < 2));
    CHECK(attention->constant("is_causal").toBool() == (seed == 0));
  }
}

TEST_CASE("spelled-out attention is joined, and keys are shared, in 16 bits only") {
  for (const Precision precision : {Precision::kFp32, Precision::kFp16, Precision::kBf16}) {
    const Graph graph = compiled("attentive", precision);
    const int joined = precision == Precision::kFp32 ? 0 : 1;
    CHECK(std::ranges::count(graph.nodes, "jostle::attention", &Node::op) == joined);
    CHECK(std::ranges::count(graph.nodes, "aten::expand", &Node::op) == 1 - joined);
    const auto attention =
        std::ranges::find(graph.nodes, "aten::scaled_dot_product_attention", &Node::op);
    REQUIRE(attention != graph.nodes.end());
    CHECK(attention->takes_stacks == (joined == 1));
  }
}

TEST_CASE("steps stay apart only where they could overflow fp16") {
  const auto sums_apart = [](Precision precision, double gain) {
    return std::ranges::count(compiled("blocks_0", precision, gain).nodes, "aten::add", &Node::op);
  };
  CHECK(sums_apart(Precision::kFp16, 4) == 0);
  CHECK(sums_apart(Precision::kFp16, 5) > 0);
  CHECK(sums_apart(Precision::kBf16, 1e9) == 0);
  CHECK(allows_folding({.gain = 4}, Precision::kFp16));
  CHECK_FALSE(allows_folding({.gain = 5}, Precision::kFp16));
  CHECK(allows_folding({.gain = 5}, Precision::kBf16));
}

}  // namespace

}  // namespace jostle::test
