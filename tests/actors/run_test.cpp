#include "actors/run.h"

#include <set>

#include "results/store.h"
#include "tests/harness.h"

namespace jostle::test {
namespace {

Json noisy(const std::string& device, const std::string& extra = "{}") {
  return with(study_on("convnet", device, R"({"trials": 12, "run": {"batch": 8}, "perturb": [
      {"kind": "table", "values": [0.5, 1, 2], "probabilities": [0.1, 0.8, 0.1], "targets": "*"},
      {"kind": "gaussian", "sigma": [0.05, 0.1], "mode": "channel_max"}]})"),
              extra);
}

}  // namespace

DEVICE_TEST("rule 1: streams and streaming change no score") {
  const Results one = run(noisy(device, R"({"run": {"streams": 1}})"));
  REQUIRE(one.rows.size() == 24);
  CHECK(same_rows(one, run(noisy(device, R"({"run": {"streams": 5}})"))));
  CHECK(same_rows(one, run(noisy(device, R"({"run": {"streams": 5, "resident": false}})"))));
  const auto losses = one.column(kLoss);
  CHECK(std::set(losses.begin(), losses.end()).size() == losses.size());
}

DEVICE_TEST("rule 1: batch size and rewrites change no weight") {
  const Json study = noisy(device, R"({"run": {"precision": "fp32"}})");
  const Results first = run(study);
  for (const char* other : {R"({"run": {"batch": 37}})", R"({"run": {"rewrites": false}})"}) {
    const Results second = run(with(study, other));
    CHECK(first.column(kChanged) == second.column(kChanged));
    for (size_t i = 0; i < first.rows.size(); ++i) {
      CHECK(first.rows[i].scores[kLoss] ==
            doctest::Approx(second.rows.at(i).scores[kLoss]).epsilon(1e-4));
    }
  }
}

DEVICE_TEST("rule 1: points are paired") {
  const Json study = study_on(
      "ones", device, R"({"perturb": [{"kind": "gaussian", "sigma": [0.25, 0.5], "mean": 0}]})");
  auto doubled = replayed(study, 0, 4).at("a.weight");
  for (float& weight : doubled) weight *= 2;
  CHECK(doubled == replayed(study, 1, 4).at("a.weight"));
}

TEST_CASE("rule 1: the CPU and the GPU draw the same bits [cuda]" * doctest::skip(!has_gpu())) {
  for (const char* model : {"convnet.pt2", "convnet_fp16.pt2", "convnet_bf16.pt2"}) {
    const std::string extra = json_text({{"model", {{"path", model}}}});
    CHECK(same_bits(replayed(noisy("cpu", extra), 1, 3), replayed(noisy("cuda:0", extra), 1, 3)));
  }
}

DEVICE_TEST("rule 3: changed counts the stored weights that differ, folded or not") {
  const Json study = study_on("convnet", device, R"({"trials": 1, "perturb": [
      {"kind": "table", "values": [1, 2], "probabilities": [0.7, 0.3], "targets": "*"}]})");
  const Weights before = pristine(study);
  double differing = 0;
  for (const auto& [name, values] : replayed(study, 0, 0)) {
    for (size_t i = 0; i < values.size(); ++i) differing += values[i] != before.at(name)[i] ? 1 : 0;
  }
  const Results results = run(study);
  CHECK(results.summary["plan"]["folding"] == true);
  CHECK(results.rows.at(0).scores[kChanged] == differing);
}

DEVICE_TEST("rule 7: with zero noise every trial equals the clean run exactly") {
  const Results results = run(study_on("convnet", device, R"({"perturb": [
      {"kind": "gaussian", "sigma": [0, 0.1], "targets": "*"}]})"));
  for (const TrialRow& row : results.rows)
    CHECK(same_scores(row.scores, results.clean) == (row.point == 0));
  CHECK(results.summary["targets"]["tensors"] == 13);
}

DEVICE_TEST("rule 8: an interval counts trials, not samples") {
  const Json top1 = run(noisy(device, R"({"trials": 3})")).summary["points"][0]["metrics"]["top1"];
  // Three trials say little, although they hold 111 samples.
  CHECK(top1["interval"][1].get<double>() - top1["interval"][0].get<double>() > 0.6);
}

DEVICE_TEST("a stopped run resumes, and a finished one extends, to the rows of an unbroken run") {
  const TemporaryFolder folder;
  const JobOrder order{parsed(noisy(device, R"({"trials": 1000000})")), folder / "stopped"};
  CHECK_FALSE(run_job(order, [&](const Progress&) { *order.stop = true; }).complete);
  uint32_t enough = 12;
  StoreReader(order.folder).for_each_row([&](const TrialRow& row, size_t) {
    enough = std::max(enough, row.trial + 5);
  });
  const Json study = noisy(device, json_text({{"trials", enough}}));
  const Results unbroken = run(study);
  CHECK(same_rows(run_in(order.folder, study), unbroken));

  run_in(folder / "short", noisy(device, R"({"trials": 3})"));
  CHECK(same_rows(run_in(folder / "short", with(study, R"({"run": {"batch": 5}})")), unbroken));
  CHECK(same_rows(run_in(folder / "short", noisy(device, R"({"trials": 2})")), unbroken));
}

TEST_CASE("another study, model or data set never mixes into a folder") {
  const TemporaryFolder folder;
  const auto resume = [&](const std::string& extra) {
    return run_in(folder / "out", noisy("cpu", extra));
  };
  const Results first = resume("{}");
  CHECK_REFUSED(resume(R"({"seed": 2})"), "different study");
  CHECK_REFUSED(resume(R"({"model": {"path": "convnet_fixed.pt2"}})"), "different model");
  CHECK_REFUSED(resume(R"({"data": {"path": "scribbler.safetensors"}})"), "different data");
  CHECK_REFUSED(resume(R"({"run": {"precision": "bf16"}})"), "different precision");
  {
    const FolderLock other_run(folder / "out");
    CHECK_REFUSED(resume("{}"), "another run is writing");
  }
  CHECK(same_rows(first, resume("{}")));
}

DEVICE_TEST(
    "a tight budget takes fewer streams or smaller batches, and an impossible one is refused") {
  const Json study = noisy(device, R"({"run": {"batch": null, "streams": 1, "lockstep": 1}})");
  const Results roomy = run(study);
  const uint64_t planned = roomy.summary["run"]["devices"][0]["planned_bytes"];
  const uint64_t budget = planned - 1'000'000;
  const Results tight =
      run(with(study, json_text({{"run", {{"memory", budget}, {"streams", nullptr}}}})));
  CHECK(tight.summary["run"]["devices"][0]["planned_bytes"] <= budget);
  CHECK(tight.summary["plan"]["batch"] < roomy.summary["plan"]["batch"]);
  CHECK(tight.column(kChanged) == roomy.column(kChanged));

  const TemporaryFolder folder;
  CHECK_REFUSED(run_in(folder / "out", with(study, R"({"run": {"memory": "10 KiB"}})")),
                "but only 10.0 KiB (10240 bytes) is free");
  CHECK_FALSE(std::filesystem::exists(folder / "out"));
}

}  // namespace jostle::test
