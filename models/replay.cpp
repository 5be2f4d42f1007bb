#include "models/replay.h"

#include "kernels/backend.h"
#include "models/weight_pool.h"

namespace jostle {

StateDict replay_weights(const Model& model, const Study& study, Precision precision,
                         uint32_t point, uint32_t trial, at::Device device) {
  // A graph that only consumes the state dict, so that a replay takes the same path as a run.
  Graph consumer;
  for (int32_t i = 0; i < std::ssize(model.tensors); ++i) {
    const ModelTensor& tensor = model.tensors[i];
    if (tensor.kind == ModelTensor::Kind::kConstant) continue;
    consumer.weights.push_back(
        {consumer.add({held_dtype(tensor, model, precision), {}, tensor.sizes}), i, std::nullopt});
  }
  const auto stream = backend_of(device).open_stream(device, {.threads = cpu_cores()});
  const WeightBuffer buffer(std::make_shared<DeviceProgram>(
      plan_weights(consumer, model, study, select_tensors(study, model), precision), study,
      model.pristine.to(device)));
  buffer.write_once({static_cast<int32_t>(point), trial, study.seed_key()});

  StateDict state;
  const auto weights = buffer.weights();
  for (size_t i = 0; i < weights.size(); ++i) {
    const at::Tensor on_host = weights[i].cpu();
    for (const auto& name : model.tensors[consumer.weights[i].tensor].names) state[name] = on_host;
  }
  return state;
}

}  // namespace jostle
