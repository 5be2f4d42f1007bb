#include "tests/harness.h"

namespace jostle::test {
namespace {

double cross_entropy(const std::vector<float>& logits, const std::vector<float>& labels) {
  const size_t classes = logits.size() / labels.size();
  double total = 0;
  for (size_t row = 0; row < labels.size(); ++row) {
    const float* outputs = &logits[row * classes];
    const double best = *std::max_element(outputs, outputs + classes);
    double sum = 0;
    for (size_t i = 0; i < classes; ++i) sum += std::exp(outputs[i] - best);
    total += std::log(sum) + best - outputs[static_cast<size_t>(labels[row])];
  }
  return total / static_cast<double>(labels.size());
}

doctest::Approx eager_loss(const std::string& outputs, const std::string& data,
                           double tolerance = 1e-5) {
  return doctest::Approx(cross_entropy(read_tensors(fixture("eager.safetensors")).at(outputs),
                                       read_tensors(fixture(data + ".safetensors")).at("labels")))
      .epsilon(tolerance);
}

const std::string kScaleAll =
    R"({"trials": 1, "perturb": [{"kind": "scale", "factor": 1.25, "targets": "*"}]})";

}  // namespace

DEVICE_TEST("rule 2: scores equal eager PyTorch's, with any batch and with or without rewrites") {
  for (const char* model : {"convnet", "convnet_fixed"}) {
    for (const char* settings : {"{}", R"({"rewrites": false})", R"({"batch": 8})"}) {
      CAPTURE(settings);
      Json study = study_on(model, device, kScaleAll);
      study["run"] = with(with(study["run"], settings), R"({"precision": "fp32"})");
      const Results results = run(study);
      CHECK(results.clean[kLoss] == eager_loss("convnet", "convnet"));
      CHECK(results.rows.at(0).scores[kLoss] == eager_loss("convnet_scaled", "convnet"));
    }
  }
}

DEVICE_TEST("rule 2: lower precisions stay within their tolerances") {
  for (const auto& [precision, tolerance] :
       {std::pair{"tf32", 5e-3}, {"fp16", 5e-3}, {"bf16", 4e-2}}) {
    for (const char* model : {"convnet", "convnet_fp16"}) {
      Json study = study_on(model, device, kScaleAll);
      study["run"]["precision"] = precision;
      CHECK(run(study).rows.at(0).scores[kLoss] ==
            eager_loss("convnet_scaled", "convnet", tolerance));
    }
  }
}

DEVICE_TEST("a model that writes to its inputs and buffers sees fresh ones in every trial") {
  for (const double loss : run(study_on("scribbler", device)).column(kLoss)) {
    CHECK(loss == eager_loss("scribbler", "scribbler"));
  }
}

DEVICE_TEST("a graph that cannot be captured still runs") {
  for (const double loss : run(study_on("picky", device)).column(kLoss)) {
    CHECK(loss == eager_loss("picky", "picky"));
  }
}

DEVICE_TEST("rule 5: fused operators pass NaN and Inf on as the plain ones do") {
  for (const char* precision : {"fp32", "tf32", "fp16"}) {
    for (const char* target :
         {"stem.weight", "stem_norm.bias", "block.weight", "left.bias", "right.weight"}) {
      CAPTURE(precision);
      CAPTURE(target);
      Json study = study_on("convnet", device, R"({"trials": 3, "run": {"streams": 1}, "perturb": [
          {"kind": "scale", "factor": ["nan", "inf"]}]})");
      study["perturb"][0]["targets"] = target;
      study["run"]["precision"] = precision;
      CHECK(run(study).column(kNonfinite) == std::vector<double>(6, 1));
    }
  }
}

DEVICE_TEST("rule 6: auto takes faster arithmetic only where it hides nothing") {
  const auto plan = [&](const std::string& model, const std::string& perturbation) {
    const Json made =
        run(study_on(model, device, R"({"trials": 1, "perturb": [)" + perturbation + "]}"))
            .summary["plan"];
    return made["precision"].get<std::string>() + (made["folding"] == true ? " folded" : "");
  };
  const std::string fast = device == "cpu" ? "fp32 folded" : "tf32 folded";
  CHECK(plan("convnet", R"({"kind": "gaussian", "sigma": [0, 0.05]})") == fast);
  CHECK(plan("convnet", R"({"kind": "gaussian", "sigma": [0.001, 0.05]})") == "fp32 folded");
  CHECK(plan("convnet", R"({"kind": "gaussian", "sigma": 1e-7})") == "fp32");
  CHECK(plan("convnet", R"({"kind": "scale", "factor": "2^100"})") == "fp32");
  CHECK(plan("convnet_fp16", R"({"kind": "gaussian", "sigma": 0.05})") == "fp16 folded");
  CHECK(plan("convnet_fp16", R"({"kind": "scale", "factor": 1000})") == fast);
  CHECK(plan("convnet_bf16", R"({"kind": "gaussian", "sigma": 0.001})") == "fp32 folded");
}

DEVICE_TEST("rule 6: faint noise reaches the weights of a bf16 model") {
  const Results results = run(
      study_on("convnet_bf16", device, R"({"perturb": [{"kind": "gaussian", "sigma": 0.001}]})"));
  const double targeted = results.summary["targets"]["weights"];
  CHECK(results.rows.at(0).scores[kChanged] > 0.999 * targeted);
  CHECK(results.rows.at(0).scores[kMasked] == 0);
}

}  // namespace jostle::test
