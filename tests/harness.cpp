#include "tests/harness.h"

#include "actors/run.h"
#include "results/store.h"

namespace jostle::test {

namespace fs = std::filesystem;

std::string refusal(const std::function<void()>& action) {
  try {
    action();
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

fs::path fixture(const std::string& name) {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "fixtures" / name;
}

TemporaryFolder::TemporaryFolder() {
  std::string pattern = fs::temp_directory_path() / "jostle-test-XXXXXX";
  REQUIRE(mkdtemp(pattern.data()) != nullptr);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() { fs::remove_all(path_); }

Json with(Json study, const std::string& extra) {
  study.merge_patch(Json::parse(extra));
  return study;
}

Json study_on(const std::string& model, const std::string& device, const std::string& extra) {
  return with({{"seed", 1},
               {"trials", 6},
               {"model", {{"path", model + ".pt2"}}},
               {"data", {{"path", model.substr(0, model.find('_')) + ".safetensors"}}},
               {"run", {{"devices", {device}}, {"streams", 2}}}},
              extra);
}

Study parsed(const Json& study) { return parse_study(study, {fixture("")}, "study"); }

std::vector<double> Results::column(Metric metric) const {
  std::vector<double> values;
  values.reserve(rows.size());
  for (const TrialRow& row : rows) values.push_back(row.scores[metric]);
  return values;
}

Results run_in(const fs::path& folder, const Json& study) {
  Results results{run_job({parsed(study), folder}, [](const Progress&) {}).summary};
  const StoreReader store(folder);
  results.clean = store.devices().at(0).clean();
  store.for_each_row([&](const TrialRow& row, size_t) { results.rows.push_back(row); });
  return results;
}

Results run(const Json& study) { return run_in(TemporaryFolder() / "out", study); }

bool same_scores(const Scores& a, const Scores& b) {
  return std::ranges::equal(a, b, [](double x, double y) { return x == y || (x != x && y != y); });
}

bool same_rows(const Results& a, const Results& b) {
  return std::ranges::equal(a.rows, b.rows, [](const TrialRow& x, const TrialRow& y) {
    return x.point == y.point && x.trial == y.trial && same_scores(x.scores, y.scores) &&
           x.class_hits == y.class_hits;
  });
}

bool same_bits(const Weights& a, const Weights& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first &&
           std::ranges::equal(x.second, y.second, {}, bits_as<uint32_t, float>,
                              bits_as<uint32_t, float>);
  });
}

}  // namespace jostle::test
