#include <ATen/ops/tensor.h>

#include "data/safetensors.h"
#include "engine/binding.h"
#include "engine/replay.h"
#include "kernels/backend.h"
#include "models/precision.h"
#include "tests/harness.h"

namespace jostle::test {
namespace {

std::vector<float> floats_of(const at::Tensor& tensor) {
  const at::Tensor dense = tensor.to(at::kFloat).contiguous();
  return {dense.const_data_ptr<float>(), dense.const_data_ptr<float>() + dense.numel()};
}

}  // namespace

bool has_gpu() { return cuda_backend() != nullptr && cuda_backend()->device_count() > 0; }

Weights pristine(const Json& study) { return replayed(with(study, R"({"perturb": null})"), 0, 0); }

Weights replayed(const Json& study, uint32_t point, uint32_t trial) {
  const Study checked = parsed(study);
  const Model model = load_model(checked.model);
  const at::Device device = find_devices(checked.run.devices, "study").front();
  const auto [bound, selection, functions] = bind_study(checked, model, nullptr);
  const Plan plan{choose_precision(checked.run.precision, assess_impact(bound, model, selection),
                                   model, device.is_cuda())};
  Weights weights;
  for (const auto& [name, tensor] : Replay(checked, model, plan, device).weights(point, trial)) {
    weights[name] = floats_of(tensor);
  }
  return weights;
}

Weights read_tensors(const std::filesystem::path& path) {
  Weights tensors;
  for (const auto& [name, array] : read_arrays(path).arrays)
    tensors[name] = floats_of(array.read());
  return tensors;
}

void write_samples(const std::filesystem::path& path, const std::vector<float>& inputs,
                   const std::vector<int64_t>& labels) {
  write_atomically(path, [&](std::ostream& out) {
    write_safetensors({{"inputs", at::tensor(inputs).view({std::ssize(labels), -1})},
                       {"labels", at::tensor(labels)}},
                      out);
  });
}

}  // namespace jostle::test
