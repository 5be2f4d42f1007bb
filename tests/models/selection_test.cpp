#include "tests/harness.h"

namespace jostle::test {
namespace {

// The names of the tensors that doubling changes under a selector.
std::string doubled(const std::string& model, const std::string& selector) {
  Json study = study_on(model, "cpu");
  study["perturb"].push_back(with({{"kind", "scale"}, {"factor", 2}}, selector));
  const Weights before = pristine(study);
  std::vector<std::string> names;
  for (const auto& [name, values] : replayed(study, 0, 0)) {
    if (values != before.at(name)) names.push_back(name);
  }
  return join(names, " ");
}

}  // namespace

TEST_CASE("roles come from the consuming operator") {
  CHECK(doubled("convnet", "{}") == "block.weight fc.weight left.weight right.weight stem.weight");
  CHECK(doubled("convnet", R"({"roles": ["norm"], "exclude": "stem*"})") ==
        "block_norm.bias block_norm.weight");
  CHECK(doubled("language", R"({"roles": ["bias"]})") == "back.bias mix_bias");
  CHECK(doubled("language", R"({"roles": ["embedding"]})") == "embed.weight head.weight");
  CHECK(doubled("identity", R"({"roles": ["other"]})") == "gain");
}

TEST_CASE("targets without roles select parameters of any role, and never buffers") {
  CHECK(doubled("convnet", R"({"targets": ["stem*"]})") ==
        "stem.weight stem_norm.bias stem_norm.weight");
  CHECK(doubled("convnet", R"({"targets": ["stem*"], "roles": ["conv"]})") == "stem.weight");
}

TEST_CASE("rule 7: a selector that selects nothing is an error") {
  CHECK_REFUSED(doubled("convnet", R"({"targets": ["fc.*", "layer9.*"]})"),
                "'layer9.*', which matches no parameter");
  CHECK_REFUSED(doubled("convnet", R"({"targets": ["fc"]})"), "Write 'fc.*'");
  CHECK_REFUSED(doubled("convnet", R"({"exclude": ["fc.wieght"]})"), "Did you mean 'fc.weight'?");
  CHECK_REFUSED(doubled("convnet", R"({"targets": ["*running_var"]})"), "is a buffer");
  CHECK_REFUSED(doubled("convnet", R"({"roles": ["embedding"]})"), "selects no tensor");
  CHECK_REFUSED(run(study_on("language", "cpu", R"({"model": {"output": "poled"}})")),
                "Did you mean 'pooled'?");
}

DEVICE_TEST("rule 3: tied weights are one tensor, disturbed once") {
  const Json study = study_on("language", device, R"({"perturb": [
      {"kind": "scale", "factor": 2, "targets": ["embed.*", "head.*"]}]})");
  const Weights weights = replayed(study, 0, 0);
  CHECK(weights.at("embed.weight") == weights.at("head.weight"));
  CHECK(weights.at("embed.weight")[5] == 2 * pristine(study).at("embed.weight")[5]);
  CHECK(run(study).rows.at(0).scores[kChanged] == 50 * 16);
  CHECK_REFUSED(doubled("language", R"({"targets": "head.*", "exclude": "embed.*"})"),
                "They are tied");
}

}  // namespace jostle::test
