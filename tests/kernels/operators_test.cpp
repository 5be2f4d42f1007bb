// Each fused operator against ATen's plain ones in float64.
#include "kernels/operators.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/equal.h>
#include <ATen/ops/gelu.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/randn.h>

#include <random>

#include "kernels/backend.h"
#include "kernels/row_operators.h"
#include "support/text.h"
#include "tests/harness.h"

namespace jostle::test {

namespace {

struct Arithmetic {
  at::ScalarType dtype;
  bool tf32;
  double tolerance;  // on the root mean square error, relative to the result's
};

constexpr std::array<Arithmetic, 4> kArithmetics{{{at::kFloat, false, 1e-6},
                                                  {at::kFloat, true, 6e-4},
                                                  {at::kHalf, false, 1e-3},
                                                  {at::kBFloat16, false, 8e-3}}};

class Draw {
 public:
  explicit Draw(unsigned seed) : random_(seed), generator_(at::detail::createCPUGenerator(seed)) {}

  int among(const std::vector<int>& options) { return options[random_() % options.size()]; }

  // With several trials, it is a stack more often than not.
  at::Tensor tensor(std::vector<int64_t> sizes, int trials) {
    if (trials > 1 && among({0, 1, 1, 1}) != 0) sizes.insert(sizes.begin(), trials);
    return at::randn(sizes, generator_);
  }

 private:
  std::mt19937 random_;
  at::Generator generator_;
};

// Shapes for the kernels that keep their weights in shared memory, and what may come before them.
void make_narrow(Convolution& layer, Draw& draw, int trials, bool pointwise) {
  const int inputs =
      pointwise ? draw.among({16, 24, 58, 64, 116, 144, 328}) : draw.among({8, 32, 64, 72, 128});
  const int outputs =
      pointwise ? draw.among({16, 40, 58, 96, 116, 128, 264}) : draw.among({16, 32, 40, 64});
  const int side = pointwise ? 1 : 3;
  const int samples = draw.among({1, 2, 5});
  layer.input =
      draw.tensor({samples, inputs, draw.among({7, 16, 31}), draw.among({7, 12, 56})}, trials);
  layer.weight = draw.tensor({outputs, inputs, side, side}, trials).div(side * std::sqrt(inputs));
  layer.window = {{side, side}, {1, 1}, {side / 2, side / 2}, {1, 1}};
  const auto vector = [&] { return draw.tensor({inputs}, trials); };
  const int before = pointwise ? draw.among({0, 1, 2}) : 0;
  if (before == 1) layer.gate = draw.tensor({samples, inputs, 1, 1}, trials);
  if (before != 2) return;
  layer.input_norm = {vector(), vector(), vector(), vector().abs().add(0.5), 1e-3};
  layer.input_activation = static_cast<Activation>(draw.among({0, 1, 2}));
}

Convolution random_convolution(unsigned seed) {
  Draw draw(seed);
  const int trials = draw.among({1, 3});
  const bool is_stem = seed % 4 == 0;
  const bool by_channel = seed % 8 == 1;
  const int inputs = is_stem          ? draw.among({1, 3, 3, 4})
                     : seed % 16 == 9 ? draw.among({6, 58, 134})
                                      : draw.among({8, 24, 64, 136});
  const int outputs = by_channel ? inputs : draw.among({8, 10, 32, 64, 96, 160, 264});
  const int side =
      is_stem ? draw.among({3, 4, 5, 7}) : draw.among({1, 1, 3, 3, 5, by_channel ? 7 : 3});
  const int stride = is_stem && side == 4 ? 4 : draw.among({1, 2});
  const int padding = side == 4 ? 0 : draw.among({0, side / 2, side / 2});
  const int dilation = is_stem || side == 7 ? 1 : draw.among({1, 1, 1, 2});
  const int samples = draw.among({1, 2, 3});
  Convolution layer{
      .input = draw.tensor({samples, inputs, draw.among({16, 17, 22}),
                            is_stem ? draw.among({18, 141, 290}) : draw.among({9, 12})},
                           trials),
      .weight = draw.tensor({outputs, by_channel ? 1 : inputs, side, side}, trials)
                    .div(side * std::sqrt(by_channel ? 1 : inputs)),
      .window = {{side, side}, {stride, stride}, {padding, padding}, {dilation, dilation}},
      .groups = by_channel ? inputs : 1,
      .activation = static_cast<Activation>(draw.among({0, 1, 1, 1, 1, 1, 2, 3, 4, 5, 6, 7, 8}))};
  if (seed % 4 == 3) make_narrow(layer, draw, trials, seed % 12 != 3);
  const int64_t channels = layer.weight.size(-4);
  const auto vector = [&] { return draw.tensor({channels}, trials); };
  if (draw.among({0, 1}) != 0) layer.bias = vector();
  if (draw.among({0, 1}) != 0)
    layer.norm = {vector(), vector(), vector(), vector().abs().add(0.5), 1e-3};
  const auto [height, width] = layer.size();
  if (!is_stem && draw.among({0, 1}) != 0)
    layer.residual = draw.tensor({layer.input.size(-4), channels, height, width}, trials);
  if (is_stem && draw.among({0, 1, 1}) != 0) {
    const int size = draw.among({2, 3, 3});
    const int edge = size == 3 ? draw.among({0, 1}) : 0;
    const int ceiling = edge == 0 ? draw.among({0, 1}) : 0;
    const auto pooled = [&](int length) { return (length + 2 * edge - size + ceiling) / 2 + 1; };
    layer.pooling = {{{size, size}, {2, 2}, {edge, edge}, {1, 1}},
                     ceiling != 0,
                     {pooled(height), pooled(width)}};
  }
  return layer;
}

Convolution moved(Convolution layer, at::Device device, at::ScalarType dtype) {
  Convolution::for_each_tensor(layer, [&](at::Tensor& tensor, int /*rank*/) {
    if (tensor.defined()) tensor = tensor.to(device, dtype);
  });
  return layer;
}

at::Tensor result_on(const std::string& device, bool tf32,
                     const std::function<at::Tensor(at::Device)>& work) {
  const at::Device place(device);
  const auto stream = backend_of(place).open_stream(place, {1, tf32});
  at::Tensor result;
  stream->run([&] { result = work(place).cpu().to(at::kDouble); });
  return result;
}

at::Tensor convolved(const Convolution& layer, const std::string& device,
                     const Arithmetic& arithmetic) {
  return result_on(device, arithmetic.tf32, [&](at::Device place) {
    return fused_convolution(moved(layer, place, arithmetic.dtype));
  });
}

double error_of(const at::Tensor& actual, const at::Tensor& exact) {
  return actual.sub(exact).norm().div(exact.norm()).item().toDouble();
}

constexpr Arithmetic kExact{at::kDouble};

// On the CPU this tests the stacks and the layouts, since ATen does the arithmetic.
DEVICE_TEST("fused convolutions of any shape are as accurate as their precision") {
  for (unsigned seed = 0; seed < (device == "cpu" ? 24U : 280U); ++seed) {
    for (const Arithmetic& arithmetic : std::span(kArithmetics).first(device == "cpu" ? 1 : 4)) {
      const Convolution layer = moved(random_convolution(seed), at::kCPU, arithmetic.dtype);
      const std::string described =
          concat("seed ", seed, " ", arithmetic.dtype, arithmetic.tf32, layer.input.sizes(),
                 layer.weight.sizes(), " stride ", layer.window.stride.width,
                 layer.pooling ? " pooled" : "");
      const double error =
          error_of(convolved(layer, device, arithmetic), convolved(layer, "cpu", kExact));
      CHECK_MESSAGE(error < arithmetic.tolerance, described);
    }
  }
}

DEVICE_TEST("a convolution reads and writes just its own channels of wider tensors") {
  for (unsigned seed = 0; seed < (device == "cpu" ? 12U : 80U); ++seed) {
    const Arithmetic& arithmetic = kArithmetics[device == "cpu" ? 0 : seed / 4 % 4];
    const Convolution layer = moved(random_convolution(seed), at::kCPU, arithmetic.dtype);
    const at::Tensor exact = convolved(layer, "cpu", kExact);
    constexpr int64_t kMargin = 8;
    const at::Tensor wide = result_on(device, arithmetic.tf32, [&](at::Device place) {
      Convolution narrowed = moved(layer, place, arithmetic.dtype);
      const auto widened = [&](const at::Tensor& images) {
        std::vector<int64_t> sizes = images.sizes().slice(images.dim() - 4).vec();
        sizes[1] += 2 * kMargin;
        return empty_images(images.dim() > 4 ? images.size(0) : 0, sizes, narrowed.weight.options())
            .fill_(NAN);
      };
      narrowed.input = widened(layer.input).slice(-3, kMargin, -kMargin).copy_(layer.input);
      at::Tensor output = widened(exact);
      narrowed.output = output.slice(-3, kMargin, -kMargin);
      fused_convolution(narrowed);
      return output;
    });
    CAPTURE(seed);
    CHECK(error_of(wide.slice(-3, kMargin, -kMargin), exact) < arithmetic.tolerance);
    CHECK(wide.isnan().sum().item().toLong() == wide.numel() - exact.numel());
  }
}

ConvolutionGroup random_group(unsigned seed, int side) {
  Draw draw(seed);
  const bool has_follower = seed % 3 != 0;
  const int trials = has_follower ? draw.among({1, 2}) : 1;
  const int samples = has_follower ? 3 : draw.among({3, 20});
  side = has_follower ? side : 5;
  const int channels = draw.among({128, 192});
  const auto convolution = [&](int inputs, int outputs, int size, int stride) {
    return Convolution{
        .input = draw.tensor({samples, inputs, side * stride, side * stride}, trials),
        .weight = draw.tensor({outputs, inputs, size, size}, trials).div(size * std::sqrt(inputs)),
        .bias = draw.tensor({outputs}, trials),
        .window = {{size, size}, {stride, stride}, {size / 2, size / 2}, {1, 1}}};
  };
  ConvolutionGroup group{.main =
                             convolution(draw.among({40, 72}), channels, has_follower ? 1 : 3, 1)};
  group.main.activation = Activation::kRelu;
  if (seed % 3 != 1) {
    group.shortcut = convolution(40, channels, 1, draw.among({1, 2}));
  } else {
    group.main.residual = draw.tensor({samples, channels, side, side}, trials);
  }
  if (has_follower) {
    group.follower = convolution(channels, draw.among({40, 64, 128}), 1, 1);
    group.follower->input.reset();
  }
  return group;
}

DEVICE_TEST("a group of convolutions equals its members one after another") {
  for (unsigned seed = 0; seed < (device == "cpu" ? 9U : 24U); ++seed) {
    const Arithmetic& arithmetic = kArithmetics[device == "cpu" ? 0 : seed % 4];
    const ConvolutionGroup drawn = random_group(seed, device == "cpu" ? 4 : 75);
    const auto on = [&](at::Device place) {
      ConvolutionGroup group = drawn;
      group.main = moved(group.main, place, arithmetic.dtype);
      for (auto* member : {&group.shortcut, &group.follower}) {
        if (*member) *member = moved(**member, place, arithmetic.dtype);
      }
      return group;
    };
    auto [shortcut, main, follower] = on(at::kCPU);
    if (shortcut) main.residual = convolved(*shortcut, "cpu", kExact);
    std::vector exact{convolved(main, "cpu", kExact)};
    if (follower) {
      follower->input = exact[0];
      exact.push_back(convolved(*follower, "cpu", kExact));
    }
    CAPTURE(seed);
    for (size_t i = 0; i < exact.size(); ++i) {
      const at::Tensor actual = result_on(device, arithmetic.tf32, [&](at::Device place) {
        return fused_convolutions(on(place)).at(i);
      });
      CHECK(error_of(actual, exact[i].expand_as(actual)) < arithmetic.tolerance);
    }
  }
}

DEVICE_TEST("pooling gives the largest or the mean of each window") {
  for (unsigned seed = 0; seed < 24; ++seed) {
    Draw draw(seed);
    const Arithmetic& arithmetic = kArithmetics[device == "cpu" ? 0 : seed % 4];
    const Extent size{draw.among({7, 8, 57}), draw.among({7, 40})};
    const at::Tensor images = draw.tensor({3, size.height, size.width, draw.among({8, 72, 672})}, 1)
                                  .movedim(-1, 1)
                                  .to(arithmetic.dtype);
    const int side = draw.among({2, 3, 4});
    const Extent window = seed % 3 == 0 ? size : Extent{side, side};
    const Pooling pooling{
        {window, {2, 2}, {0, 0}, {1, 1}},
        false,
        {(size.height - window.height) / 2 + 1, (size.width - window.width) / 2 + 1},
        seed % 3 != 1};
    const at::Tensor windows =
        images.to(at::kDouble).unfold(2, window.height, 2).unfold(3, window.width, 2);
    const at::Tensor actual =
        result_on(device, false, [&](at::Device place) { return pool(images.to(place), pooling); });
    CAPTURE(seed);
    CHECK(error_of(actual, pooling.averages ? windows.mean({4, 5}) : windows.amax({4, 5})) <
          arithmetic.tolerance);
  }
}

DEVICE_TEST("rule 5: a fused convolution is finite just where the plain one is") {
  for (unsigned seed = 0; seed < (device == "cpu" ? 8U : 40U); ++seed) {
    for (const double extreme : {double{NAN}, double{INFINITY}, 0x1p100}) {
      Convolution layer = random_convolution(seed);
      // Inf times the padding's zeros is NaN in some of ATen's kernels and left out in others.
      if (std::isinf(extreme) && layer.window.padding.width != 0) continue;
      layer.weight.flatten()[layer.window.size.width * layer.window.size.width / 2].fill_(extreme);
      const at::Tensor exact = convolved(layer, "cpu", kExact).isfinite();
      CAPTURE(seed);
      for (const Arithmetic& arithmetic : std::span(kArithmetics).first(2)) {
        CHECK(at::equal(convolved(layer, device, arithmetic).isfinite(), exact));
      }
    }
  }
}

DEVICE_TEST("rule 6: in fp32, a convolution sees every bit of each weight and input") {
  Draw draw(1);
  for (const int64_t channels : {3, 64}) {
    const at::Tensor values = draw.tensor({64, channels, 1, 1}, 1);
    const at::Tensor identity =
        values.new_zeros({channels, channels}).fill_diagonal_(1).view({channels, channels, 1, 1});
    CHECK(at::equal(
        convolved({.input = identity, .weight = values}, device, kArithmetics[0]).transpose(0, 1),
        values.to(at::kDouble)));
    CHECK(at::equal(convolved({.input = values, .weight = identity}, device, kArithmetics[0]),
                    values.to(at::kDouble)));
  }
}

DEVICE_TEST("linear layers and layer norms take stacks and plain tensors alike") {
  for (unsigned seed = 0; seed < 56; ++seed) {
    Draw draw(seed);
    const int trials = draw.among({1, 3});
    const int width = draw.among({6, 96, 768, 1280});
    const int outputs = draw.among({10, 200});
    const int rows = seed < 12 ? 77 : 300;
    const bool is_plain = seed >= 16;
    const bool has_gelu = seed >= 40;
    const Arithmetic arithmetic = kArithmetics[device == "cpu" ? 0 : seed % 4];
    const auto drawn = [&](const std::vector<int64_t>& sizes) {
      return draw.tensor(sizes, trials).to(arithmetic.dtype);
    };
    const std::array given{drawn({2, rows, width}), drawn({width}),   drawn({width}),
                           drawn({outputs, width}), drawn({outputs}), drawn({2, rows, outputs}),
                           drawn({outputs})};
    const auto as_stack = [&](int i, int rank) {
      at::Tensor tensor = given[i].to(at::kDouble);
      if (tensor.dim() == rank) tensor = tensor.unsqueeze(0);
      while (tensor.dim() < 4) tensor = tensor.unsqueeze(1);
      return tensor;
    };
    at::Tensor exact = at::layer_norm(as_stack(0, 3), width)
                           .mul(as_stack(1, 1))
                           .add(as_stack(2, 1))
                           .matmul(as_stack(3, 2).mT())
                           .add(as_stack(4, 1))
                           .mul(is_plain ? as_stack(6, 1).new_ones(1) : as_stack(6, 1))
                           .add(as_stack(5, 3))
                           .clamp_min(is_plain ? -INFINITY : 0);
    if (has_gelu) exact = at::gelu(exact, "tanh");
    const at::Tensor actual = result_on(device, arithmetic.tf32, [&](at::Device place) {
      const auto on = [&](int i) { return given[i].to(place); };
      return fused_linear(
          {.input = layer_norm({.input = on(0), .gain = on(1), .shift = on(2), .epsilon = 1e-5}, 3),
           .weight = on(3),
           .bias = on(4),
           .residual = on(5),
           .norm = {.gain = is_plain ? at::Tensor() : on(6)},
           .activation = has_gelu   ? Activation::kGeluTanh
                         : is_plain ? Activation::kNone
                                    : Activation::kRelu},
          3);
    });
    CAPTURE(seed);
    CHECK(error_of(actual, exact) < arithmetic.tolerance);
  }
}

DEVICE_TEST("norms without a shift, centred or not, are as accurate as their precision") {
  for (unsigned seed = 0; seed < 32; ++seed) {
    Draw draw(seed);
    const int trials = draw.among({1, 3});
    const int width = draw.among({6, 96, 768, 4096, 5120});
    const bool centres = seed >= 24;
    const Arithmetic arithmetic = kArithmetics[seed % 4];
    // Their squares are beyond fp16.
    const at::Tensor input = draw.tensor({5, width}, trials).add(1).mul(500).to(arithmetic.dtype);
    const at::Tensor gain = draw.tensor({width}, trials).to(arithmetic.dtype);
    at::Tensor exact = input.to(at::kDouble);
    if (centres) exact = exact.sub(exact.mean(-1, /*keepdim=*/true));
    exact = exact.div(exact.square().mean(-1, /*keepdim=*/true).add(100).sqrt())
                .mul(gain.unsqueeze(-2));
    const at::Tensor actual = result_on(device, arithmetic.tf32, [&](at::Device place) {
      return layer_norm(
          {.input = input.to(place), .gain = gain.to(place), .epsilon = 100, .centres = centres},
          2);
    });
    CAPTURE(seed);
    CHECK(error_of(actual, exact) < arithmetic.tolerance);
  }
}

DEVICE_TEST("rotary embeddings take heads as they lie in a wider tensor, and broadcast angles") {
  for (unsigned seed = 0; seed < 48; ++seed) {
    Draw draw(seed);
    const int trials = draw.among({1, 3});
    const int half = draw.among({3, 8, 32, 40});
    const int angle_samples = draw.among({1, 2});
    const Arithmetic arithmetic = kArithmetics[seed % 4];
    const at::Tensor wide = draw.tensor({2, 37, 5, 2 * half}, trials).to(arithmetic.dtype);
    const at::Tensor cosines =
        draw.tensor({angle_samples, 1, 37, 2 * half}, trials).to(arithmetic.dtype);
    const at::Tensor sines = draw.tensor({1, 1, 37, 2 * half}, trials).to(arithmetic.dtype);
    const auto heads_of = [](const at::Tensor& all) {
      return all.narrow(-2, 1, 3).transpose(-3, -2);
    };
    const at::Tensor heads = heads_of(wide).to(at::kDouble);
    const at::Tensor turned = heads.roll(half, -1);
    turned.narrow(-1, 0, half).neg_();
    const at::Tensor actual = result_on(device, arithmetic.tf32, [&](at::Device place) {
      return rotate(heads_of(wide.to(place)), cosines.to(place), sines.to(place));
    });
    CAPTURE(seed);
    CHECK(error_of(actual, heads.mul(cosines).add(turned.mul(sines))) < arithmetic.tolerance);
  }
}

DEVICE_TEST("attention with a repeating bias is as accurate as its precision") {
  for (unsigned seed = 0; seed < (device == "cpu" ? 12U : 96U); ++seed) {
    Draw draw(seed);
    const int trials = draw.among({1, 3});
    const int width = draw.among({8, 12, 32, 40, 64, 128});
    const int keys = draw.among({5, 49, 64, 150});
    const int queries = draw.among({keys, 3});
    const Arithmetic arithmetic = kArithmetics[2 + seed % 2];
    const at::Tensor packed = draw.tensor({4, keys, 3, 2, width}, trials).to(arithmetic.dtype);
    at::Tensor bias;
    if (seed % 3 != 0) {
      bias =
          draw.tensor({draw.among({1, 2, 4}), draw.among({1, 2}), draw.among({1, queries}), keys},
                      trials)
              .to(arithmetic.dtype);
      bias.narrow(-1, 0, keys / 2).fill_(seed % 3 == 1 ? -INFINITY : 0.5);
    }
    const auto part = [](const at::Tensor& all, int which) {
      return all.select(-3, which).transpose(-3, -2);
    };
    const at::Tensor wide = packed.to(at::kDouble);
    at::Tensor scores =
        part(wide, 0).narrow(-2, 0, queries).matmul(part(wide, 1).mT()).div(std::sqrt(width));
    if (bias.defined()) scores = scores.add(bias.tile({4 / bias.size(-4), 1, 1, 1}));
    const at::Tensor actual = result_on(device, false, [&](at::Device place) {
      const at::Tensor all = packed.to(place);
      return attend({.queries = part(all, 0).narrow(-2, 0, queries),
                     .keys = part(all, 1),
                     .values = part(all, 2),
                     .bias = bias.defined() ? bias.to(place) : bias,
                     .scale = 1 / std::sqrt(width)});
    });
    CAPTURE(seed);
    CHECK(error_of(actual, scores.softmax(-1).matmul(part(wide, 2))) < arithmetic.tolerance);
  }
}

TEST_CASE("attention may be causal, share its keys, and meet huge or no scores [cuda]" *
          doctest::skip(!has_gpu())) {
  for (unsigned seed = 0; seed < 96; ++seed) {
    Draw draw(seed);
    const int trials = draw.among({1, 3});
    const int width = draw.among({16, 32, 64, 80, 128});
    const int keys = draw.among({1, 16, 17, 65, 128, 197, 401});
    const int queries = draw.among({std::max(keys, 2), std::max(keys, 2), 2, 70});
    const int sharing = draw.among({1, 3});
    const bool causal = draw.among({0, 1}) != 0;
    const Arithmetic arithmetic = kArithmetics[2 + seed % 2];
    const auto drawn = [&](int heads, int positions, double size) {
      return draw.tensor({2, positions, heads, width}, trials)
          .mul(size)
          .transpose(-3, -2)
          .to(arithmetic.dtype);
    };
    const double size = seed % 3 == 0 ? 1e4 : 1;
    const std::array given{drawn(2 * sharing, queries, size), drawn(2, keys, size),
                           drawn(2, keys, 1)};
    // The first query's scores are all -Inf.
    given[0].select(-1, 0).select(-1, 0).fill_(-INFINITY);
    given[1].select(-1, 0).fill_(1);
    const auto wide = [&](int i) {
      return given[i].to(at::kDouble).repeat_interleave(i > 0 ? sharing : 1, -3);
    };
    at::Tensor scores = wide(0).matmul(wide(1).mT()).div(std::sqrt(width));
    if (causal) scores = scores.add(scores.new_full({queries, keys}, -INFINITY).triu(1));
    const at::Tensor exact = scores.softmax(-1).nan_to_num().matmul(wide(2));
    CAPTURE(seed);
    const at::Tensor actual = result_on("cuda:0", false, [&](at::Device place) {
      return attend_in_one_kernel({.queries = given[0].to(place),
                                   .keys = given[1].to(place),
                                   .values = given[2].to(place),
                                   .scale = 1 / std::sqrt(width),
                                   .causal = causal,
                                   .zeroes_empty_rows = true});
    });
    CHECK(error_of(actual, exact) < arithmetic.tolerance);
  }
}

}  // namespace

}  // namespace jostle::test
