#include <ATen/ops/equal.h>

#include <caf/actor_system_config.hpp>
#include <fstream>

#include "actors/job.h"
#include "actors/requests.h"
#include "models/aten_nodes.h"
#include "models/inference_check.h"
#include "models/size_arithmetic.h"
#include "tests/harness.h"

namespace jostle::test {

TEST_CASE("rule 9: an operator that touches files is refused") {
  Graph graph;
  graph.nodes.push_back(
      aten_node("aten::from_file", "", {Argument::constant("secret")}, graph.add({})));
  CHECK_REFUSED(require_inference_only(graph), "touches files");
}

TEST_CASE("rule 9: a pickle is never opened, and a cut-off archive is named") {
  const TemporaryFolder folder;
  std::ofstream(folder / "pickle.pt2") << "\x80\x02"
                                          "cos\nsystem\n";
  CHECK_REFUSED(load_model(folder / "pickle.pt2"), "pickled");
  std::filesystem::copy(fixture("convnet.pt2"), folder / "cut.pt2");
  std::filesystem::resize_file(folder / "cut.pt2", 20'000);
  CHECK_REFUSED(load_model(folder / "cut.pt2"), "cut.pt2: the file is truncated");
}

TEST_CASE("size expressions evaluate as SymPy's do") {
  const std::string symbol = "Symbol('s0', positive=True, integer=True)";
  CHECK(evaluate_size("Add(Mul(Integer(-2), " + symbol + "), Integer(100), Integer(1))",
                      {{"s0", 7}}) == 87);
  CHECK(evaluate_size("FloorDiv(" + symbol + ", Integer(2))", {{"s0", 7}}) == 3);
  CHECK(evaluate_size("Mul(Integer(2), " + symbol + ")", {}) == kUnknownSize);
  CHECK(evaluate_size("Mul(Integer(2", {}) == kUnknownSize);
}

DEVICE_TEST("jobs share one pristine model, and leave it unchanged") {
  caf::actor_system_config config;
  caf::actor_system system(config);
  const Owned keeper(spawn_keeper(system));
  const TemporaryFolder folder;
  for (const std::string name : {"convnet", "scribbler"}) {
    const auto model = ask<ModelHandle>(*keeper, LoadModel{fixture(name + ".pt2")});
    const auto resident = [&] {
      return ask<PristineCopy>(*keeper, PlaceModel{model, at::Device(device)}).bytes;
    };
    const at::Tensor copy = resident();
    const at::Tensor before = copy.cpu().clone();
    const Study study = parsed(study_on(
        name, device, R"({"perturb": [{"kind": "gaussian", "sigma": 1, "targets": "*"}]})"));
    const Owned job(spawn_job(*keeper, {study, folder / name}, {}));
    CHECK(ask<JobOutcome>(*job, StartJob{}).complete);
    CHECK(resident().data_ptr() == copy.data_ptr());
    CHECK(at::equal(copy.cpu(), before));
  }
}

}  // namespace jostle::test
