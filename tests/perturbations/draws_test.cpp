#include <numbers>
#include <random>

#include "perturbations/categorical.h"
#include "perturbations/continuous.h"
#include "perturbations/float_formats.h"
#include "perturbations/onsets.h"
#include "support/files.h"
#include "tests/harness.h"

namespace jostle::test {

TEST_CASE("Philox gives Random123's known answers") {
  const auto words = [](const Words& counter, uint64_t key) {
    const Words drawn = philox(counter, key);
    return std::vector<uint32_t>(drawn.lane, drawn.lane + 4);
  };
  using Expected = std::vector<uint32_t>;
  CHECK(words({{0, 0, 0, 0}}, 0) == Expected{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8});
  CHECK(words({{~0U, ~0U, ~0U, ~0U}}, ~0ULL) ==
        Expected{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd});
  CHECK(words({{0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}}, 0x299f31d0a4093822) ==
        Expected{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1});
}

DEVICE_TEST("the kernel draws the words that Philox defines") {
  const Json study =
      study_on("ones", device, R"({"perturb": [{"kind": "uniform", "amplitude": 1}]})");
  const auto weights = replayed(study, 0, 3).at("b.weight");
  const uint64_t key = stable_hash("0:b.weight", 0) ^ stable_hash("seed", 1);
  size_t wrong = 0;
  for (uint32_t i = 0; i < weights.size(); ++i) {
    const auto word =
        static_cast<int32_t>(philox({{i / 4, 0, 3, 0}}, key)[static_cast<int>(i % 4)] | 1U);
    wrong += weights[i] != 1 + static_cast<float>(word) * 0x1p-31F ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("the portable logarithm and direction are accurate") {
  std::mt19937 random(1);
  double worst_log = 0;
  double worst_direction = 0;
  for (int i = 0; i < 100'000; ++i) {
    const auto word = static_cast<uint32_t>(random());
    const float x = std::ldexp(static_cast<float>(word | 1U), -32 - i % 33);
    worst_log = std::max(worst_log, std::abs(portable_log(x) / std::log(double{x}) - 1));
    const double angle = static_cast<int32_t>(word << 2) * 0x1p-33 * std::numbers::pi;
    const Direction direction = direction_of(word & 0x3fffffffU);
    worst_direction =
        std::max(worst_direction, std::hypot(direction.x - cos(angle), direction.y - sin(angle)));
  }
  CHECK(worst_log < 2e-7);
  CHECK(worst_direction < 5e-7);
}

TEST_CASE("the divider equals division") {
  std::mt19937 random(2);
  int wrong = 0;
  for (int i = 0; i < 100'000; ++i) {
    const auto divisor = std::max(static_cast<uint32_t>(random() >> (1 + i % 31)), 1U);
    const auto n =
        static_cast<uint32_t>(i % 2 == 0 ? random() >> 1 : INT32_MAX / divisor * divisor - 1);
    wrong += Divider(divisor).quotient(n) != n / divisor ? 1 : 0;
  }
  CHECK(wrong == 0);
}

TEST_CASE("bf16 rounds to even and keeps NaN") {
  CHECK(Bf16::nearest(1 + 0x1p-8F).value() == 1);
  CHECK(Bf16::nearest(1 + 0x3p-8F).value() == 1 + 0x1p-6F);
  CHECK(std::isnan(Bf16::nearest(bits_as<float>(0x7f800001U)).value()));
  CHECK(std::isinf(Bf16::nearest(std::numeric_limits<float>::max()).value()));
}

TEST_CASE("the portable exponentials are accurate") {
  std::mt19937 random(3);
  std::uniform_real_distribution<double> uniform;
  double worst_exp = 0;
  double worst_wait = 0;
  for (int i = 0; i < 100'000; ++i) {
    const auto x = static_cast<float>(170 * uniform(random) - 85);
    worst_exp = std::max(worst_exp, std::abs(portable_exp(x) / std::exp(double{x}) - 1));
    const double u = std::ldexp(uniform(random), -(i % 3) * (i % 30));
    worst_wait = std::max(worst_wait, std::abs(exponential_of(u) / -std::log1p(-u) - 1));
  }
  CHECK(worst_exp < 2e-7);
  CHECK(worst_wait < 1e-14);
}

TEST_CASE("rule 4: a probability of 1e-12 is drawn at that rate") {
  Arena arena;
  const Categorical choice = Categorical::of({0.5 - 1e-12, 0.5, 1e-12}, arena);
  // Outcomes share only the first two values of a word, which each come once in 2^32 draws.
  constexpr uint32_t kTies = 500'000;
  double rare = 0;
  for (uint32_t element = 0; element < kTies; ++element) {
    for (uint32_t word = 0; word < 3; ++word) {
      rare +=
          choice.pick_exactly(arena.bytes().data(), {7, word, 0}, element, 0, word) == 2 ? 1 : 0;
    }
  }
  const double expected = 1e-12 * 0x1p32 * kTies;
  CHECK(std::abs(rare - expected) < 4 * std::sqrt(expected));
}

TEST_CASE("rule 4: bits fail at a rate of 1e-12") {
  // A tile is struck once in 7.6 million draws, so this looks at those whose first word is least.
  constexpr double kRate = 1e-12;
  constexpr uint32_t kTile = 0;
  const Draws draws{7, 9106732, 0};
  const Words drawn = draws.of_element(kTile, 1U << 16);
  const double rate_that_strikes =
      -std::log1p(-uniform_of(drawn[0], drawn[1])) / (32.0 * kTileElements);
  REQUIRE(rate_that_strikes < kRate);
  CHECK(Onsets(rate_that_strikes * 1.000001, 32, draws, kTile, 0).any());
  CHECK_FALSE(Onsets(rate_that_strikes * 0.999999, 32, draws, kTile, 0).any());
}

DEVICE_TEST("rule 4: the kernel settles a tie with further bits") {
  // In this trial, this weight's word is among those that the outcomes' fractions share.
  constexpr uint32_t kTrial = 15111;
  constexpr uint32_t kElement = 7572;
  const Draws draws{stable_hash("0:a.weight", 0) ^ stable_hash("seed", 1), kTrial, 0};
  REQUIRE(draws.of_quad(kElement / 4, 0)[kElement % 4] == 0);
  const double uniform = draws.of_element(kElement, 0)[0] * 0x1p-64;
  for (const double nudge : {0.999, 1.001}) {
    Json study =
        study_on("ones", device, R"({"perturb": [{"kind": "table", "values": [2, 3, 4]}]})");
    study["perturb"][0]["probabilities"] = {uniform * nudge, 0.25, "rest"};
    CHECK(replayed(study, 0, kTrial).at("a.weight")[kElement] == (nudge > 1 ? 2 : 4));
  }
}

}  // namespace jostle::test
