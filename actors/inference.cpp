#include "actors/inference.h"

#include "actors/rig.h"

namespace jostle {

namespace {

// The same perturbations, with nothing to score.
Study for_inference(const Study& study) {
  Json document = Json::parse(study.document);
  for (const char* goal : {"bound", "stop", "search"}) document.erase(goal);
  document["score"].update({{"per_class", false}, {"compare_outputs", false}});
  Study unscored = parse_study(document, study.places, study.source);
  unscored.run = study.run;
  unscored.run.devices.resize(std::min<size_t>(study.run.devices.size(), 1));
  unscored.run.lockstep = 1;
  unscored.run.streams.reset();
  unscored.run.keeps_outputs = unscored.run.takes_inputs = true;
  return unscored;
}

// Ranges are calibrated on the inputs themselves, so such a rig serves no others.
bool calibrates(const Study& study) {
  return std::ranges::any_of(study.protections, &Protection::limits_activations) ||
         std::ranges::any_of(study.perturbations, [](const Perturbation& perturbation) {
           return perturbation.subject != Subject::kWeights;
         });
}

}  // namespace

at::Tensor infer(const Keeper& keeper, const Study& study, const ModelHandle& model,
                 Samples samples, uint32_t point, uint32_t trial) {
  samples.labels.reset();
  samples.numbered_classes.clear();
  samples.hash.clear();
  for (const Array& input : samples.inputs)
    samples.hash += input.describe() + (calibrates(study) ? digest(input.bytes) : "");
  const Study bound = bind_study(for_inference(study), *model, &samples).study;
  if (point >= bound.points.size())
    refuse("the study has points 0 to ", bound.points.size() - 1, ", so there is no point ", point,
           ".");

  const RigHandle rig = Rig::find(keeper, bound, model, samples);
  const auto never = std::make_shared<std::atomic<bool>>(false);
  const auto& evaluators = rig->crews(keeper, never).front().evaluators();
  static std::atomic<size_t> turn = 0;
  try {
    return ask<SpanResult>(*evaluators[turn++ % evaluators.size()],
                           RunTrials{{point, trial, 1}, bound.seed_key(), never, samples.inputs})
        .outputs.at(0);
  } catch (...) {
    rig->mark_broken();
    throw;
  }
}

}  // namespace jostle
