#include "study/comparison.h"

#include <algorithm>
#include <random>

#include "study/dispatch.h"
#include "tests/harness.h"

namespace jostle::test {

namespace {

// How often the gate fails, over seeded repeats, when the last of `points` has lost `loss`. Trials
// spread by 0.02, or if they are paired by 0.004 between the sides, and some are catastrophic.
double alarm_rate(int points, double loss, bool paired, double catastrophes,
                  bool unbounded = false) {
  constexpr int kRepeats = 1000;
  constexpr int kTrials = 100;
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  std::bernoulli_distribution catastrophe(catastrophes);
  int alarms = 0;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
    std::vector<double> chances;
    for (int point = 1; point <= points; ++point) {
      std::array<std::vector<double>, 2> sides;
      for (int trial = 0; trial < kTrials; ++trial) {
        const double shared = paired ? 0.02 * normal(random) : 0;
        for (auto& side : sides)
          side.push_back(0.2 + shared + (paired ? 0.004 : 0.02) * normal(random) +
                         (catastrophe(random) ? 0.7 : 0));
        sides[0].back() += point == points ? loss : 0;
      }
      chances.push_back(chance_of_excess(sides[0], sides[1], 0, paired, unbounded));
    }
    alarms += std::ranges::count(beyond_chance(chances, 0.05), true) != 0 ? 1 : 0;
  }
  const double rate = static_cast<double>(alarms) / kRepeats;
  const std::string report =
      concat(points, " points, loss ", loss, paired ? ", paired" : "", ", catastrophes ",
             catastrophes, unbounded ? ", unbounded" : "", ": ", rate);
  MESSAGE(report);
  return rate;
}

TEST_CASE("the gate's false alarms stay near 5%, however many points there are") {
  // Three standard errors of 1,000 repeats above 5%.
  constexpr double kMost = 0.071;
  for (const int points : {1, 10}) {
    for (const bool paired : {false, true}) {
      for (const double catastrophes : {0.0, 0.02})
        CHECK(alarm_rate(points, 0, paired, catastrophes) < kMost);
    }
  }
  CHECK(alarm_rate(1, 0, true, 0.02, true) < kMost);
}

TEST_CASE("the gate finds a real loss, and a far smaller one in paired trials") {
  CHECK(alarm_rate(10, 0.012, false, 0) > 0.9);
  CHECK(alarm_rate(10, 0.0025, true, 0) > 0.9);
  CHECK(alarm_rate(10, 0.0025, false, 0) < 0.2);
}

TEST_CASE("a lost evaluator's trials are handed out again") {
  Schedule schedule(Agenda{.points = {{2}}});
  Dispatch dispatch(schedule, 1, 100);
  const size_t lost = dispatch.add_hand(0);
  const size_t sound = dispatch.add_hand(1);
  CHECK(dispatch.assign(lost).value().first == 0);
  CHECK(dispatch.assign(sound).value().first == 1);
  dispatch.lose(lost);
  CHECK_FALSE(dispatch.complete(lost));
  CHECK(dispatch.complete(sound));
  CHECK(dispatch.assign(sound).value().first == 0);
}

}  // namespace

}  // namespace jostle::test
