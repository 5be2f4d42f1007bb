#include "study/statistics.h"

#include <random>

#include "tests/harness.h"

namespace jostle::test {
namespace {

template <class Draw>
Distribution sample(int trials, Draw& draw) {
  std::vector<double> values(trials);
  std::ranges::generate(values, std::ref(draw));
  return Distribution(values);
}

bool holds(const Interval& interval, double truth) {
  return interval.low <= truth && truth <= interval.high;
}

}  // namespace

TEST_CASE("no failure in 100 trials does not mean none ever") {
  const Interval interval = Distribution(std::vector<double>(100, 0)).share_mean_interval(0.95);
  CHECK(interval.low == 0);
  // The exact binomial bound is 0.0362, and nothing that is valid can be below it.
  CHECK(interval.high > 0.0362);
  CHECK(interval.high < 0.045);
}

TEST_CASE("intervals on a share cover its mean, when failures are common or rare") {
  std::mt19937 random(1);
  for (const double failure_rate : {0.003, 0.05, 0.5}) {
    std::bernoulli_distribution fails(failure_rate);
    auto draw = [&] { return fails(random) ? 0.1 : 0.8; };
    int covered = 0;
    for (int repeat = 0; repeat < 1000; ++repeat) {
      covered +=
          holds(sample(200, draw).share_mean_interval(0.95), 0.8 - 0.7 * failure_rate) ? 1 : 0;
    }
    CHECK(covered >= 950);
  }
}

TEST_CASE("intervals on a share narrow with more trials") {
  std::mt19937 random(2);
  auto draw = [&] { return static_cast<double>(random() % 2); };
  const Interval interval = sample(10'000, draw).share_mean_interval(0.95);
  CHECK(interval.high - interval.low < 2 * (2 * 1.96 * 0.5 / 100));
}

TEST_CASE("intervals on a quantile cover it under heavy tails") {
  std::mt19937 random(3);
  std::cauchy_distribution cauchy;
  auto draw = [&] { return cauchy(random); };
  int covered = 0;
  for (int repeat = 0; repeat < 2000; ++repeat) {
    covered += holds(sample(60, draw).quantile_interval(0.75, 0.95), 1) ? 1 : 0;
  }
  CHECK(covered >= 1880);
  CHECK(covered < 1990);
  CHECK(std::isinf(sample(5, draw).quantile_interval(0.5, 0.95).high));
}

TEST_CASE("values that are not finite are counted and rank highest") {
  const Distribution distribution({NAN, 3, 1, INFINITY, 2});
  CHECK(distribution.nonfinite() == 2);
  CHECK(distribution.quantile(0.5) == 3);
  CHECK(std::isnan(distribution.quantile(1)));
  CHECK(std::isnan(distribution.mean()));
}

}  // namespace jostle::test
