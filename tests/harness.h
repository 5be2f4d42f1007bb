// What the suites share. It keeps LibTorch's headers, which are slow to compile, out of most.
#pragma once

// LibTorch's logging has a macro of the same name as doctest's.
#undef CHECK
#include <doctest/doctest.h>

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "study/json.h"
#include "study/metrics.h"
#include "study/study.h"
#include "support/errors.h"

namespace jostle::test {

bool has_gpu();

// A test that runs once with `device` "cpu" and once with "cuda:0", or is skipped without a GPU.
#define DEVICE_TEST(name) DEVICE_TEST_AS(DOCTEST_ANONYMOUS(device_test_), name)
#define DEVICE_TEST_AS(body, name)                                          \
  static void body(const std::string& device);                              \
  TEST_CASE(name " [cpu]") { body("cpu"); }                                 \
  TEST_CASE(name " [cuda]" * doctest::skip(!has_gpu())) { body("cuda:0"); } \
  static void body(const std::string& device)

// The message of the InputError that `action` throws, or "accepted".
std::string refusal(const std::function<void()>& action);

#define CHECK_REFUSED(action, words)                                  \
  do {                                                                \
    const std::string message = refusal([&] { (void)(action); });     \
    CHECK_MESSAGE(message.find(words) != std::string::npos, message); \
  } while (false)

std::filesystem::path fixture(const std::string& name);

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  std::filesystem::path operator/(const std::string& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

// A study of a fixture model and its data, with the JSON text `extra` merged over it.
Json study_on(const std::string& model, const std::string& device, const std::string& extra = "{}");
Json with(Json study, const std::string& extra);
Study parsed(const Json& study);

struct Results {
  Json summary;
  Scores clean;
  std::vector<TrialRow> rows;

  std::vector<double> column(Metric metric) const;
};

Results run_in(const std::filesystem::path& folder, const Json& study);
Results run(const Json& study);

// Bit for bit, with NaN equal to NaN.
bool same_scores(const Scores& a, const Scores& b);
bool same_rows(const Results& a, const Results& b);

// Tensors by name, as floats in row-major order.
using Weights = std::map<std::string, std::vector<float>>;

Weights pristine(const Json& study);
// On the study's device, in the precision that a run would choose.
Weights replayed(const Json& study, uint32_t point, uint32_t trial);
Weights read_tensors(const std::filesystem::path& path);
bool same_bits(const Weights& a, const Weights& b);

// Writes `inputs` as [labels.size(), columns].
void write_samples(const std::filesystem::path& path, const std::vector<float>& inputs,
                   const std::vector<int64_t>& labels);

}  // namespace jostle::test
