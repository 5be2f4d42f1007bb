#include "study/schedule.h"

#include <random>
#include <set>

#include "tests/harness.h"

namespace jostle::test {
namespace {

using Seen = std::set<std::pair<uint32_t, uint32_t>>;

// A trial scores 0.1 with its point's probability, and otherwise 0.8.
TrialRow row_for(uint64_t repeat, uint32_t point, uint32_t trial, double failure_rate) {
  TrialRow row{point, trial};
  row.scores[kTop1] = Draws{repeat, trial, 0}.of_quad(0, 0)[0] * 0x1p-32 < failure_rate ? 0.1 : 0.8;
  return row;
}

// Takes all that is on offer in spans of random length, and finishes them in random order.
Seen work_through(Schedule& schedule, uint64_t repeat, const std::vector<double>& failure_rates,
                  unsigned order) {
  std::mt19937 random(order);
  Seen seen;
  std::vector<TrialSpan> running;
  while (!schedule.finished()) {
    while (const auto span = schedule.take(1 + random() % 40)) running.push_back(*span);
    REQUIRE_FALSE(running.empty());
    std::swap(running[random() % running.size()], running.back());
    const auto [point, first, count] = running.back();
    running.pop_back();
    for (uint32_t trial = first; trial < first + count; ++trial) {
      if (!seen.emplace(point, trial).second) FAIL("a trial was handed out twice");
      schedule.record(row_for(repeat, point, trial, failure_rates[point]));
    }
  }
  return seen;
}

Agenda stopping_at(double width, size_t points) {
  return {std::vector<Agenda::Point>(points, {100'000}), {.stop = StopRule{kTop1, false, width}}};
}

}  // namespace

TEST_CASE("a schedule hands out each missing trial once") {
  Schedule schedule({{{10}, {10}}});
  for (const auto& [point, trial] : Seen{{0, 0}, {0, 4}, {1, 9}}) schedule.record({point, trial});
  const Seen seen = work_through(schedule, 0, {0, 0}, 1);
  CHECK(seen.size() == 17);
  CHECK_FALSE(seen.contains({0, 4}));
}

TEST_CASE("shards part the trials evenly among them") {
  Seen all;
  for (uint32_t index = 0; index < 3; ++index) {
    Schedule schedule({.points = {{10}, {1}, {1}}, .shard = {index, 3}});
    const Seen seen = work_through(schedule, 0, {0, 0, 0}, 1);
    CHECK(seen.size() <= 5);
    for (const auto& trial : seen) CHECK(all.insert(trial).second);
  }
  CHECK(all.size() == 12);
}

TEST_CASE("where a point stops does not depend on scheduling or on a resume") {
  const std::vector rates{0.0, 0.05, 0.5};
  Schedule first(stopping_at(0.1, 3));
  const Seen expected = work_through(first, 5, rates, 1);
  CHECK(expected.size() < 2000);
  for (unsigned order = 2; order < 6; ++order) {
    Schedule schedule(stopping_at(0.1, 3));
    Seen stored;
    for (const auto& [point, trial] : expected) {
      if ((trial + order) % 7 == 0 || trial > 30 * order) continue;
      schedule.record(row_for(5, point, trial, rates[point]));
      stored.emplace(point, trial);
    }
    stored.merge(work_through(schedule, 5, rates, order));
    CHECK(stored == expected);
  }
}

TEST_CASE("intervals cover the mean after early stopping, with rare failures too") {
  constexpr int kRepeats = 400;
  for (const auto& [rate, width] : {std::pair{0.003, 0.03}, {0.05, 0.08}, {0.5, 0.15}}) {
    int covered = 0;
    for (int repeat = 0; repeat < kRepeats; ++repeat) {
      Schedule schedule(stopping_at(width, 1));
      std::vector<double> scores;
      for (const auto& [point, trial] : work_through(schedule, repeat, {rate}, 1)) {
        scores.push_back(row_for(repeat, point, trial, rate).scores[kTop1]);
      }
      const auto [low, high] = Distribution(scores).share_mean_interval(kConfidence);
      if (high - low > width) FAIL("it stopped too soon");
      covered += low <= 0.8 - 0.7 * rate && 0.8 - 0.7 * rate <= high ? 1 : 0;
    }
    const std::string report =
        concat("failure rate ", rate, ": covered ", covered, " of ", kRepeats);
    INFO(report);
    CHECK(covered >= 0.95 * kRepeats);
  }
}

TEST_CASE("a search brackets the threshold, and tries few points") {
  Agenda agenda{std::vector<Agenda::Point>(31, {1000}),
                {.bound = Bound{kTop1, true, 0.75, true}, .search = SearchRule{"rate"}},
                {{}},
                {0.8}};
  std::vector<double> rates;
  for (uint32_t point = 0; point < 31; ++point) {
    agenda.lines[0].push_back(point);
    rates.push_back(point / 30.0);
  }
  // The mean falls to 0.6 at a failure rate of 2/7, between points 8 and 9.
  int right = 0;
  for (int repeat = 0; repeat < 40; ++repeat) {
    Schedule schedule(agenda);
    CHECK(work_through(schedule, repeat, rates, 1).size() < 7000);
    const auto [keeps, breaks] = schedule.bracket(0);
    right += keeps >= 5U && keeps <= 8U && breaks >= 9U && breaks <= 12U ? 1 : 0;
  }
  CHECK(right >= 38);
}

}  // namespace jostle::test
