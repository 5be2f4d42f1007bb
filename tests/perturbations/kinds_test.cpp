#include "tests/harness.h"
#include "tests/moments.h"

namespace jostle::test {
namespace {

// 4.5 standard errors of the mean of one tensor's 512² unit variates.
constexpr double kTolerance = 4.5 / 512;

Json chain_on(const std::string& model, const std::string& device, const std::string& chain) {
  return study_on(model, device, R"({"perturb": [)" + chain + "]}");
}

std::vector<float> factors(const std::string& device, const std::string& chain) {
  return replayed(chain_on("ones", device, chain), 0, 0).at("a.weight");
}

// The change to each weight of the [16, 24] matrix, divided by its column's or the matrix's peak.
std::vector<float> scaled_changes(const std::string& device, const std::string& chain, float gain,
                                  bool by_column) {
  const Json study = chain_on("language", device, chain);
  const auto before = pristine(study).at("mix");
  std::vector<float> peaks(24);
  for (size_t i = 0; i < before.size(); ++i) {
    float& peak = peaks[by_column ? i % 24 : 0];
    peak = std::max(peak, std::abs(gain * before[i]));
  }
  auto changes = replayed(study, 0, 0).at("mix");
  for (size_t i = 0; i < before.size(); ++i) {
    changes[i] = (changes[i] - gain * before[i]) / peaks[by_column ? i % 24 : 0];
  }
  return changes;
}

}  // namespace

DEVICE_TEST("a table's factors come at their probabilities") {
  const auto drawn = factors(device, R"({"kind": "table", "values": [0.5, 0.9, 1, 7, 2],
                                         "probabilities": [0.01, 0.19, 0.799, 0, 0.001]})");
  for (const auto& [value, probability] :
       {std::pair{0.5F, 0.01}, {0.9F, 0.19}, {1.0F, 0.799}, {7.0F, 0}, {2.0F, 0.001}}) {
    CHECK(has_share(drawn, probability, [&](float x) { return x == value; }));
  }
}

DEVICE_TEST("a long table is searched as fairly as a short one is scanned") {
  Json study = chain_on("ones", device, R"({"kind": "table"})");
  for (int value = 1; value <= 100; ++value) {
    study["perturb"][0]["values"].push_back(value);
    study["perturb"][0]["probabilities"].push_back(value / 5050.0);
  }
  const auto drawn = replayed(study, 0, 0).at("a.weight");
  for (const float value : {1.0F, 2.0F, 50.0F, 99.0F, 100.0F}) {
    CHECK(has_share(drawn, value / 5050.0, [&](float x) { return x == value; }));
  }
}

DEVICE_TEST("gaussian noise has the normal's moments and tails") {
  const auto drawn = factors(device, R"({"kind": "gaussian", "sigma": 0.5, "mean": 2})");
  CHECK(std::abs(mean_of(drawn) - 2) < 0.5 * kTolerance);
  CHECK(std::abs(deviation_of(drawn) - 0.5) < 0.5 * kTolerance);
  CHECK(std::abs(moment_of(drawn, 3) / 0.125) < std::sqrt(6) * kTolerance);
  CHECK(std::abs(moment_of(drawn, 4) / 0.0625 - 3) < std::sqrt(96) * kTolerance);
  for (const double z : {-3.5, -2.0, -0.5, 1.0, 3.0}) {
    CHECK(
        has_share(drawn, std::erfc(z / std::sqrt(2)) / 2, [&](float x) { return x > 2 + z / 2; }));
  }
}

DEVICE_TEST("uniform noise fills its range evenly") {
  const auto drawn = factors(device, R"({"kind": "uniform", "amplitude": 0.25})");
  CHECK(std::ranges::min(drawn) >= 0.75F);
  CHECK(std::ranges::max(drawn) <= 1.25F);
  for (const double share : {0.01, 0.5, 0.9}) {
    CHECK(has_share(drawn, share, [&](float x) { return x < 0.75 + share / 2; }));
  }
}

DEVICE_TEST("absolute noise ignores the weight, and chains apply in order") {
  const std::string scale = R"({"kind": "scale", "factor": 10})";
  const std::string noise = R"({"kind": "gaussian", "sigma": 0.1, "mode": "absolute"})";
  CHECK(std::abs(deviation_of(factors(device, scale + "," + noise)) - 0.1) < 0.1 * kTolerance);
  CHECK(std::abs(deviation_of(factors(device, noise + "," + scale)) - 1) < kTolerance);
}

DEVICE_TEST("rule 3: noise scales with the peak of the operator's output channel") {
  const auto is_unit_uniform = [](const std::vector<float>& changes) {
    return std::ranges::max(changes) < 1.001F && std::ranges::min(changes) > -1.001F &&
           std::abs(deviation_of(changes) - 1 / std::sqrt(3)) < 0.06;
  };
  const std::string by_channel = R"({"kind": "uniform", "amplitude": 1, "mode": "channel_max"})";
  const std::string by_tensor = R"({"kind": "uniform", "amplitude": 1, "mode": "tensor_max"})";
  const std::string tripled = R"({"kind": "scale", "factor": 3},)";
  CHECK(is_unit_uniform(scaled_changes(device, by_channel, 1, true)));
  CHECK(is_unit_uniform(scaled_changes(device, by_tensor, 1, false)));
  CHECK(is_unit_uniform(scaled_changes(device, tripled + by_channel, 3, true)));
  CHECK_FALSE(is_unit_uniform(scaled_changes(device, by_tensor, 1, true)));
}

DEVICE_TEST("draws are uncorrelated between tensors, trials, seeds, stages and neighbours") {
  const std::string noise = R"({"kind": "gaussian", "sigma": 1})";
  const Json study = chain_on("ones", device, noise);
  const Weights first = replayed(study, 0, 0);
  const auto& drawn = first.at("a.weight");
  std::vector others{first.at("b.weight"), replayed(study, 0, 1).at("a.weight"),
                     replayed(with(study, R"({"seed": 2})"), 0, 0).at("a.weight"),
                     factors(device, R"({"kind": "scale", "factor": 1},)" + noise)};
  for (const int distance : {1, 2, 4, 1024, 4096}) {
    auto& shifted = others.emplace_back(drawn);
    std::ranges::rotate(shifted, shifted.begin() + distance);
  }
  for (const auto& other : others) CHECK(std::abs(correlation_of(drawn, other)) < kTolerance);
}

DEVICE_TEST("rule 5: a factor may lie outside fp32's range") {
  const std::string hundredth = R"({"kind": "scale", "factor": 0.01},)";
  CHECK(factors(device, hundredth + R"({"kind": "scale", "factor": "2^128"})")[0] ==
        std::ldexp(0.01F, 128));
  const auto drawn = factors(device, hundredth + R"({"kind": "table",
      "values": [3.402823669209385e38, "2^-64"], "probabilities": [0.5, 0.5]})");
  CHECK(std::ranges::max(drawn) == std::ldexp(0.01F, 128));
  CHECK(std::ranges::min(drawn) == std::ldexp(0.01F, -64));
}

}  // namespace jostle::test
