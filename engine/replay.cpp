#include "engine/replay.h"

#include "engine/binding.h"
#include "engine/calibration.h"
#include "engine/ledger.h"
#include "models/precision.h"
#include "models/weight_pool.h"

namespace jostle {

struct Replay::State {
  const Model& model;
  Plan plan;
  at::Device device;
  BoundStudy bound;
  std::unique_ptr<Stream> stream;
  Graph consumer;  // takes every tensor as it is held, and computes nothing
  std::shared_ptr<const DeviceWeights> weights;

  WeightBuffer draw(Ledger& ledger, uint32_t point, uint32_t trial) const {
    WeightBuffer buffer(weights, 1);
    ledger.begin({static_cast<int32_t>(point), trial, bound.study.seed_key()}, 1);
    stream->run([&] { buffer.write(ledger.tables()); });
    ledger.fetch(1);
    stream->finish();
    return buffer;
  }

  void recalibrate(const Protection& protection, const std::vector<at::Tensor>& held) const {
    const size_t output = model.find_output(bound.study.output, bound.study.source);
    const Calibration calibration(bound.study, protection, model, {plan, output});
    std::vector<at::Tensor> cast = held;
    for (const WeightUse& use : calibration.graph().weights) {
      cast[use.tensor] = held[use.tensor].to(calibration.graph().values[use.value].dtype);
    }
    stream->run(
        [&] { calibration.executor(consumer, cast, device).run(calibration.inputs_on(device)); });
    for (size_t i = 0; i < held.size(); ++i) {
      if (bound.selection.recalibrated[i]) held[i].copy_(cast[i]);
    }
  }
};

Replay::Replay(const Study& study, const Model& model, const Plan& plan, at::Device device)
    : state_(
          std::make_unique<State>(model, plan, device, bind_study(study, model, nullptr),
                                  backend_of(device).open_stream(
                                      device, {cpu_cores(), plan.precision == Precision::kTf32}))) {
  Graph& consumer = state_->consumer;
  for (int32_t i = 0; i < std::ssize(model.tensors); ++i) {
    const ModelTensor& tensor = model.tensors[i];
    const bool constant = tensor.kind == ModelTensor::Kind::kConstant;
    consumer.weights.push_back(
        {consumer.add({constant ? tensor.dtype : held_dtype(tensor, model, plan.precision),
                       {},
                       tensor.sizes}),
         i, std::nullopt});
  }
  const auto& [bound, selection, functions] = state_->bound;
  state_->weights = std::make_shared<const DeviceWeights>(
      plan_weights(consumer, model, bound, selection, plan.precision),
      std::make_shared<const StudyOnDevice>(bound, functions, device), model.pristine.to(device));
}

Replay::~Replay() = default;

const Study& Replay::study() const { return state_->bound.study; }

StateDict Replay::weights(uint32_t point, uint32_t trial) const {
  Ledger ledger(study(), {}, state_->device);
  const auto held = state_->draw(ledger, point, trial).weights();
  const Protection& protection = study().protections[study().points[point].protection];
  if (protection.calibration) state_->recalibrate(protection, held);

  StateDict state;
  for (size_t i = 0; i < held.size(); ++i) {
    const ModelTensor& tensor = state_->model.tensors[i];
    if (tensor.kind == ModelTensor::Kind::kConstant) continue;
    const at::Tensor on_host = held[i].cpu();
    for (const auto& name : tensor.names) state[name] = on_host;
  }
  return state;
}

std::vector<FlippedBit> Replay::flips(uint32_t point, uint32_t trial) const {
  Ledger counting(study(), {.flips_per_trial = 1}, state_->device);
  state_->draw(counting, point, trial);
  Ledger ledger(study(), {.flips_per_trial = counting.flip_count(0)}, state_->device);
  state_->draw(ledger, point, trial);

  std::vector<FlippedBit> flips;
  for (const Flip& flip : ledger.flips_of(0)) {
    const Target& target =
        study().perturbations[perturbation_of(flip.visit)].targets[target_of(flip.visit)];
    for (int bit = 0; bit < 32; ++bit) {
      if ((flip.bits >> bit & 1U) != 0)
        flips.push_back({target.name(), target.flat_index_of(flip.element), bit});
    }
  }
  std::ranges::sort(flips);
  return flips;
}

}  // namespace jostle
