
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
  REQUIRE(study.points.size() == 6);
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

TEST_CASE("ranges are spaced evenly or by ratio, on round numbers") {
  const auto values = [](const std::string& range) {
    return study_with(R"({"perturb": [{"kind": "scale", "factor": )" + range + "}]}")
        .sweep.axes()
        .at(0)
        .values;
  };
  using Values = std::vector<SweptValue>;
  CHECK(values(R"({"from": 1e-8, "to": 1e-4, "points": 5, "log": true})") ==
        Values{1e-8, 1e-7, 1e-6, 1e-5, 1e-4});
  CHECK(values(R"({"from": 0, "to": 0.4, "points": 5})") == Values{0.0, 0.1, 0.2, 0.3, 0.4});
  CHECK_REFUSED(values(R"({"from": 0, "to": 1, "points": 5, "log": true})"), "factor.log needs");
  CHECK_REFUSED(values(R"({"from": 0, "to": 1})"), "factor.points is missing");
}

TEST_CASE("one variable drives several perturbations") {
  const Study study = study_with(R"({"sweep": {"p": [0.25, 0.5]}, "perturb": [
      {"kind": "scale", "factor": "4*p"}, {"kind": "gaussian", "sigma": "p / 2"},
      {"kind": "table", "values": [0, 1], "probabilities": ["p", "rest"]}]})");
  REQUIRE(study.points.size() == 2);
  CHECK(study.stage(1, 0).as<Scale>().factor == 2);
  CHECK(study.stage(1, 1).as<Gaussian>().size == 0.25F);
  CHECK_REFUSED(study_with(R"({"sweep": {"p": [1]}, "perturb": [{"kind": "scale", "factor": 2}]})"),
                "sweep.p is used by no perturbation");
  CHECK_REFUSED(
      study_with(R"({"sweep": {"p": [0.6]}, "perturb": [{"kind": "bit_flip", "rate": "2*p"}]})"),
      "rate must be a probability");
}

TEST_CASE("faults that cannot be drawn name their key") {
  for (const auto& [table, words] : std::map<std::string, std::string>{
           {R"("bit_flip", "rate": 1.5)", "perturb[0].rate must be a probability"},
           {R"("bit_flip", "rate": 1e-30)", "rate gives faults a probability of 1e-30"},
           {R"("bit_flip", "rate": 0.1, "count": 1)", "count cannot stand beside rate"},
           {R"("bit_flip", "count": 1.5)", "count must be a whole number"},
           {R"("bit_flip", "rate": 0.1, "bits": [32])",
            "bits has '32', which the stored format lacks"},
           {R"("bit_flip", "rate": 0.1, "format": "int8", "bits": "exponent")",
            "bits has 'exponent'"},
           {R"("bit_flip", "rate": 0.1, "format": "int17")", "format cannot be 'int17'"},
           {R"("bit_flip", "rate": 0.1, "per": "channel")", "per scales integer and fp8 formats"},
           {R"("bit_flip", "count": 2, "campaign": "sampled")", "campaign needs count = 1"},
           {R"("stuck_at", "rate": 0.1)", "value is missing"},
           {R"("cells", "matrix": [[0.9, 0.1], [0.2, 0.7]])", "matrix[1] must sum to 1"},
           {R"("cells", "matrix": [[1, 0, 0], [0, 1, 0], [0, 0, 1]])", "matrix must be square"},
           {R"("pcm", "time": 3600)", "compensated is missing"},
           {R"("pcm", "on": "input")", "on cannot be used with an analog device"},
           {R"("gaussian", "sigma": 1, "each": "bit")", "each can scan bits only"},
           {R"("gaussian", "sigma": 1, "modules": "a")", "modules needs on ="}}) {
    const std::string extra = R"({"perturb": [{"kind": )" + table + "}]}";
    const std::string expected = words;
    CHECK_REFUSED(study_with(extra), expected);
  }
}

TEST_CASE("rule 7: a protection with nothing to protect against is an error") {
  const auto guarded = [](const std::string& perturbation, const std::string& kind) {
    return study_with(R"({"perturb": [)" + perturbation + R"(], "protect": [{"kind": ")" + kind +
                      R"("}]})");
  };
  CHECK_REFUSED(guarded(R"({"kind": "gaussian", "sigma": 1})", "ecc"), "would do nothing");
  CHECK_REFUSED(guarded(R"({"kind": "pcm", "compensated": true})", "drift_compensation"),
                "would do nothing");
  CHECK_REFUSED(guarded(R"({"kind": "bit_flip", "count": 5})", "triple"), "Use rate");
}

}  // namespace jostle::test
