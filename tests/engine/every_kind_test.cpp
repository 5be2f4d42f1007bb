// The rules that hold for every kind alike.
#include "tests/harness.h"

namespace jostle::test {
namespace {

const std::vector<std::string> kChains{
    R"({"kind": "table", "values": [3, 1], "probabilities": [0.001, "rest"]})",
    R"({"kind": "lognormal", "sigma": 0.1})",
    R"({"kind": "bit_flip", "rate": 1e-4, "bits": ["mantissa", "sign"], "targets": "*"})",
    R"({"kind": "bit_flip", "count": 3})",
    R"({"kind": "bit_flip", "rate": 1e-3, "format": "int8", "per": "channel"})",
    R"({"kind": "stuck_at", "value": 1, "count": 40, "format": "fp8", "per": "tensor"})",
    R"({"kind": "cells", "format": "int4", "matrix": [[0.99, 0.01], [0.002, 0.998]]})",
    R"({"kind": "prune", "amount": 0.2}, {"kind": "quantize", "format": "int6"})",
    R"({"kind": "prune", "amount": 0.3, "method": "magnitude"}, {"kind": "bit_flip", "count": 2, "bits": 22})",
    R"({"kind": "pcm", "time": 86400, "compensated": true, "per": "tile", "tile_size": 8})",
    R"({"kind": "reram", "per": "channel"})",
    R"({"kind": "gaussian", "sigma": 0.1, "each": "tensor"})"};

Json study_of(const std::string& chain, const std::string& device, const std::string& run = "{}") {
  return study_on("convnet", device,
                  R"({"trials": 7, "perturb": [)" + chain + R"(], "run": )" + run + "}");
}

}  // namespace

DEVICE_TEST("rule 1: no kind's rows depend on streams, on streaming or on the trial before") {
  for (const auto& chain : kChains) {
    CAPTURE(chain);
    const Results one = run(study_of(chain, device, R"({"streams": 1, "batch": 16})"));
    CHECK(same_rows(
        one, run(study_of(chain, device, R"({"streams": 7, "batch": 16, "resident": false})"))));
    CHECK(std::ranges::min(one.column(kMasked)) < 1);
  }
}

DEVICE_TEST("rule 3: for every kind, a run changes the weights that a replay does") {
  for (const auto& chain : kChains) {
    CAPTURE(chain);
    const Json study = study_of(chain, device, R"({"streams": 1})");
    const Weights before = pristine(study);
    const TrialRow last = run(study).rows.back();
    double differing = 0;
    for (const auto& [name, values] : replayed(study, last.point, last.trial)) {
      for (size_t i = 0; i < values.size(); ++i)
        differing += values[i] != before.at(name)[i] ? 1 : 0;
    }
    CHECK(last.scores[kChanged] == differing);
  }
}

DEVICE_TEST("trials in lockstep get the weights and the scores that they get alone") {
  for (const auto& chain : kChains) {
    CAPTURE(chain);
    const Results alone = run(study_of(chain, device, R"({"lockstep": 1, "precision": "fp32"})"));
    const Results together =
        run(study_of(chain, device, R"({"lockstep": 3, "precision": "fp32"})"));
    CHECK(alone.column(kChanged) == together.column(kChanged));
    for (size_t i = 0; i < alone.rows.size(); ++i) {
      const double loss = alone.rows[i].scores[kLoss];
      if (std::isfinite(loss))
        CHECK(together.rows.at(i).scores[kLoss] == doctest::Approx(loss).epsilon(1e-4));
      CHECK(together.rows.at(i).scores[kNonfinite] == alone.rows[i].scores[kNonfinite]);
    }
  }
}

TEST_CASE("rule 1: the CPU and the GPU draw the same bits for every kind [cuda]" *
          doctest::skip(!has_gpu())) {
  for (const auto& chain : kChains) {
    CAPTURE(chain);
    CHECK(same_bits(replayed(study_of(chain, "cpu"), 0, 3),
                    replayed(study_of(chain, "cuda:0"), 0, 3)));
  }
}

DEVICE_TEST("rule 7: with no fault, every kind's trials equal the clean run exactly") {
  for (const char* chain :
       {R"({"kind": "bit_flip", "rate": 0})", R"({"kind": "stuck_at", "value": 0, "count": 0})",
        R"({"kind": "lognormal", "sigma": 0})", R"({"kind": "prune", "amount": 0})",
        R"({"kind": "cells", "matrix": [[1, 0], [0, 1]]})", R"({"kind": "reram", "noise": 0})",
        R"({"kind": "pcm", "programming_noise": 0, "read_noise": 0})",
        R"({"kind": "gaussian", "sigma": 0, "on": "output", "modules": "*"})"}) {
    const std::string described = chain;
    CAPTURE(described);
    const Results results = run(study_of(chain, device));
    for (const TrialRow& row : results.rows) CHECK(same_scores(row.scores, results.clean));
  }
}

}  // namespace jostle::test
