#include "study/schedule.h"
#include "tests/harness.h"

namespace jostle::test {
namespace {

Study study_with(const std::string& extra) { return parsed(study_on("ones", "cpu", extra)); }

}  // namespace

TEST_CASE("rule 7: an unknown key is an error that suggests the nearest") {
  CHECK_REFUSED(study_with(R"({"trails": 3})"),
                "trails is not a known key. Did you mean 'trials'?");
  CHECK_REFUSED(study_with(R"({"run": {"stream": 3}})"), "run.stream is not a known key");
  CHECK_REFUSED(study_with(R"({"perturb": [{"kind": "gaussian", "sigam": 1}]})"),
                "Did you mean 'sigma'?");
  CHECK_REFUSED(study_with(R"({"perturb": [{"kind": "gausian"}]})"), "Did you mean 'gaussian'?");
  CHECK_REFUSED(study_with(R"({"perturb": [{"kind": "scale", "factor": 2, "sigma": 1}]})"),
                "perturb[0].sigma is not a known key");
}

TEST_CASE("values out of range name their key") {
  CHECK_REFUSED(study_with(R"({"trials": 0})"), "trials must be a whole number from 1");
  CHECK_REFUSED(study_with(R"({"trials": 2.5})"), "trials must be a whole number");
  CHECK_REFUSED(study_with(R"({"run": {"memory": "lots"}})"), "run.memory must be a size");
  CHECK_REFUSED(study_with(R"({"perturb": {"kind": "scale"}})"), "Write [[perturb]]");
  CHECK_REFUSED(study_with(R"({"perturb": [{"kind": "gaussian", "sigma": [0, -1]}]})"),
                "perturb[0].sigma must be");
  CHECK_REFUSED(study_with(R"({"perturb": [{"kind": "gaussian", "sigma": []}]})"),
                "a list of numbers");
  CHECK_REFUSED(
      study_with(
          R"({"perturb": [{"kind": "table", "values": [1, 2], "probabilities": [0.5, 0.4]}]})"),
      "probabilities must sum to 1, but the sum is 0.9");
}

TEST_CASE("lists make a grid, with the last one fastest") {
  const Study study = study_with(R"({"perturb": [{"kind": "scale", "factor": [1, 2]},
      {"kind": "gaussian", "sigma": [0, 0.5, 1]}, {"kind": "scale", "factor": [3]}]})");
  REQUIRE(study.points() == 6);
  CHECK(study.stage(4, 0).as<Scale>().factor == 2);
  CHECK(study.stage(4, 1).as<Gaussian>().size == 0.5F);
  CHECK(study.sweep.column_name(0) == "perturb[0].factor");
  CHECK(study.sweep.column_name(1) == "sigma");
}

TEST_CASE("an enormous grid is refused") {
  Json study = study_on("ones", "cpu");
  for (int i = 0; i < 20; ++i) {
    study["perturb"].push_back({{"kind", "scale"}, {"factor", std::vector<int>(100, 1)}});
  }
  CHECK_REFUSED(parsed(study), "The limit is 100,000");
}

TEST_CASE("a study's identity is its meaning, not its spelling") {
  const auto identity = study_with(R"({"perturb": [{"kind": "gaussian", "sigma": 1}]})").identity;
  CHECK(identity == study_with(R"({"trials": 1e3, "perturb": [{"mean": 1, "sigma": 1.0,
      "roles": ["linear", "conv"], "mode": "relative", "kind": "gaussian"}]})")
                        .identity);
  CHECK(identity != study_with(R"({"perturb": [{"kind": "gaussian", "sigma": 1.5}]})").identity);
}

TEST_CASE("a schedule hands out each missing trial once") {
  Schedule schedule(
      study_with(R"({"trials": 10, "perturb": [{"kind": "scale", "factor": [1, 2]}]})"));
  std::map<std::pair<uint32_t, uint32_t>, int> seen{{{0, 0}, 1}, {{0, 4}, 1}, {{1, 9}, 1}};
  for (const auto& [stored, times] : seen) schedule.record({stored.first, stored.second});
  while (const auto span = schedule.take(4)) {
    for (uint32_t trial = span->first; trial < span->first + span->count; ++trial) {
      CHECK(++seen[{span->point, trial}] == 1);
      schedule.record({span->point, trial});
    }
  }
  CHECK(seen.size() == 20);
  CHECK(schedule.finished());
}

}  // namespace jostle::test
