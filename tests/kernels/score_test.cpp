#include "tests/harness.h"

namespace jostle::test {
namespace {

// Scores the given logits, after multiplying them by `factor`.
Results score(const std::string& device, const std::vector<float>& logits,
              const std::vector<int64_t>& labels, const Json& factor,
              const std::string& extra = "{}") {
  const TemporaryFolder folder;
  write_samples(folder / "data", logits, labels);
  Json study = with(study_on("identity", device, R"({"trials": 1, "run": {"batch": 2}})"), extra);
  study["data"]["path"] = folder / "data";
  study["perturb"].push_back({{"kind", "scale"}, {"factor", factor}, {"targets", "gain"}});
  return run(study);
}

std::vector<float> ramps(int rows) {
  std::vector<float> logits(8UL * rows);
  for (size_t i = 0; i < logits.size(); ++i) logits[i] = static_cast<float>(i % 8);
  return logits;
}

double log_partition(double slope) {
  return std::log((std::exp(8 * slope) - 1) / (std::exp(slope) - 1));
}

}  // namespace

DEVICE_TEST("each metric has the value that its definition gives") {
  const Results results =
      score(device, ramps(3), {7, 3, 0}, -1, R"({"score": {"per_class": true}})");
  CHECK(results.clean[kTop1] == 1 / 3.0);
  CHECK(results.clean[kTop5] == 2 / 3.0);
  CHECK(results.clean[kLoss] == doctest::Approx(log_partition(1) - 10 / 3.0));
  CHECK(results.clean[kMasked] == 1);
  CHECK(results.clean[kKl] == 0);

  const Scores& reversed = results.rows.at(0).scores;
  double clean_mean = 0;
  for (int i = 0; i < 8; ++i) clean_mean += i * std::exp(i - log_partition(1));
  CHECK(reversed[kTop1] == 1 / 3.0);
  CHECK(reversed[kLoss] == doctest::Approx(log_partition(-1) + 10 / 3.0));
  CHECK(reversed[kMismatch] == 1);
  CHECK(reversed[kSdc5] == 1);
  CHECK(reversed[kMasked] == 0);
  CHECK(reversed[kChanged] == 8);
  CHECK(reversed[kLogitError] == doctest::Approx(2 * std::sqrt(140 / 8.0)));
  CHECK(reversed[kKl] == doctest::Approx(2 * clean_mean - log_partition(1) + log_partition(-1)));
  CHECK(results.rows[0].class_hits == std::vector<uint32_t>{1, 0, 0, 0, 0, 0, 0, 0});
}

DEVICE_TEST("the first of equal logits wins, and ignored labels are left out") {
  const Scores flat = score(device, ramps(4), {0, 4, 5, -100}, 0).rows.at(0).scores;
  CHECK(flat[kTop1] == 1 / 3.0);
  CHECK(flat[kTop5] == 2 / 3.0);
  CHECK(flat[kLoss] == doctest::Approx(std::log(8)));
}

DEVICE_TEST("rule 5: a sample with NaN or Inf is wrong and mismatched") {
  // Class 0 is the clean answer, and what argmax says of a row of NaN or of Inf.
  std::vector<float> logits(16, 1);
  logits[0] = logits[8] = 2;
  const Results results = score(device, logits, {0, 0}, {"nan", "inf"});
  CHECK(results.clean[kTop1] == 1);
  CHECK(results.column(kTop1) == std::vector<double>{0, 0});
  CHECK(results.column(kTop5) == std::vector<double>{0, 0});
  CHECK(results.column(kMismatch) == std::vector<double>{1, 1});
  CHECK(results.column(kNonfinite) == std::vector<double>{1, 1});
  CHECK(results.summary["points"][0]["metrics"]["loss"]["nonfinite_trials"] == 1);
  CHECK(Json::parse(json_text(results.summary))["points"][1]["metrics"]["loss"]["mean"] == "nan");
}

}  // namespace jostle::test
