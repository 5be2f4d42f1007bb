#include "perturbations/onsets.h"

#include <set>

#include "perturbations/permutation.h"
#include "perturbations/secded.h"
#include "tests/harness.h"
#include "tests/moments.h"

namespace jostle::test {
namespace {

std::vector<uint32_t> faults_in_tile(double rate, uint32_t trial) {
  const Draws draws{11, trial, 0};
  const Onsets onsets(-std::log1p(-rate), 8, draws, 0, 0);
  std::vector<uint32_t> faults(onsets.any() ? kTileElements : 0);
  for (uint32_t element = 0; element < faults.size(); ++element) {
    faults[element] = onsets.faults(
        draws, element, draws.of_quad(element / 4, 0)[static_cast<int>(element % 4)], 0xff);
  }
  return faults;
}

}  // namespace

TEST_CASE("the faults in one element are binomial, and evenly spread over its bits") {
  constexpr double kRate = 0.2;
  constexpr uint32_t kTrials = 20;
  std::array<double, 9> by_count{};
  std::array<double, 8> by_bit{};
  for (uint32_t trial = 0; trial < kTrials; ++trial) {
    for (const uint32_t bits : faults_in_tile(kRate, trial)) {
      ++by_count[count_bits(bits)];
      for (int bit = 0; bit < 8; ++bit) by_bit[bit] += bits >> bit & 1U;
    }
  }
  double probability = std::pow(1 - kRate, 8);
  for (int count = 0; count < 7; ++count) {
    CHECK(is_plausible(by_count[count], kTrials * kTileElements, probability));
    probability *= (8.0 - count) / (count + 1) * kRate / (1 - kRate);
  }
  for (const double count : by_bit) CHECK(is_plausible(count, kTrials * kTileElements, kRate));
}

TEST_CASE("the faults in one tile are Poisson when most tiles have none") {
  constexpr uint32_t kTrials = 3000;
  constexpr double kMean = 0.4;
  std::map<uint32_t, double> by_count;
  for (uint32_t trial = 0; trial < kTrials; ++trial) {
    uint32_t count = 0;
    for (const uint32_t bits : faults_in_tile(kMean / 8 / kTileElements, trial))
      count += count_bits(bits);
    ++by_count[count];
  }
  for (uint32_t count = 0; count < 4; ++count) {
    CHECK(is_plausible(by_count[count], kTrials,
                       std::exp(-kMean) * std::pow(kMean, count) / std::tgamma(count + 1)));
  }
}

TEST_CASE("a shuffle takes every number once, and any number first") {
  for (const uint64_t size : {1, 2, 7, 1000, 4097}) {
    std::set<uint64_t> seen;
    for (uint64_t i = 0; i < size; ++i) seen.insert(Permutation(size, {3, 0, 0})(i));
    CHECK(seen.size() == size);
    CHECK(*seen.rbegin() == size - 1);
  }
  std::map<std::pair<uint64_t, uint64_t>, double> pairs;
  for (uint32_t trial = 0; trial < 4000; ++trial) {
    const Permutation shuffle(5, {3, trial, 0});
    ++pairs[{shuffle(0), shuffle(1)}];
  }
  CHECK(pairs.size() == 20);
  for (const auto& [pair, count] : pairs) CHECK(is_plausible(count, 4000, 1 / 20.0));
}

TEST_CASE("SEC-DED corrects every single error and detects every double one") {
  for (const auto& [data_bits, check_bits] : {std::pair{8U, 5U}, {16U, 6U}, {32U, 7U}, {64U, 8U}}) {
    const Secded code(data_bits);
    const uint32_t width = data_bits;
    CHECK(code.check_bits() == check_bits);
    const uint64_t sound = 0x9e3779b97f4a7c15U >> (64 - width);
    const auto corrects = [&](const std::vector<uint32_t>& errors) {
      uint64_t data = sound;
      uint32_t checks = code.checks_of(sound);
      for (const uint32_t bit : errors) {
        if (bit < width) data ^= uint64_t{1} << bit;
        if (bit >= width) checks ^= 1U << (bit - width);
      }
      const bool accepted = code.correct(data, checks);
      return accepted ? (data == sound ? 1 : -1) : 0;
    };
    int wrong = corrects({}) == 1 ? 0 : 1;
    for (uint32_t first = 0; first < width + check_bits; ++first) {
      wrong += corrects({first}) == 1 ? 0 : 1;
      for (uint32_t second = 0; second < first; ++second)
        wrong += corrects({first, second}) == 0 ? 0 : 1;
    }
    CHECK(wrong == 0);
  }
}

}  // namespace jostle::test
