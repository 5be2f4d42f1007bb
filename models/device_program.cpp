#include "models/device_program.h"

#include "kernels/backend.h"
#include "kernels/launches.h"
#include "kernels/memory.h"

namespace jostle {

StudyOnDevice::StudyOnDevice(const Study& study, Functions given, at::Device device)
    : stages(copy_to_device(study.stages, device)),
      arena(copy_to_device(study.arena.bytes(), device)),
      perturbations(static_cast<uint32_t>(study.perturbations.size())),
      functions(std::move(given)) {
  for (const auto& [perturbation, function] : functions)
    executors.emplace(perturbation, function->on(device));
}

CleanTrials::CleanTrials(at::Device device, uint32_t count)
    : cursor_(copy_to_device(std::vector{Cursor{.point = kCleanPoint}}, device)),
      states_(zeroed_bytes(count * sizeof(TrialState), device)) {}

TrialTables CleanTrials::tables() const {
  return {pointer_into<Cursor>(cursor_), pointer_into<TrialState>(states_)};
}

template <class T>
Items<T> DeviceProgram::upload(const std::vector<T>& items) {
  tables_.push_back(copy_to_device(items, shared_.device()));
  return {pointer_into<T>(tables_.back()), static_cast<uint32_t>(items.size())};
}

DeviceProgram::DeviceProgram(KernelProgram program, std::shared_ptr<const StudyOnDevice> study)
    : program_(std::move(program)),
      study_(std::move(study)),
      shared_(zeroed_bytes(program_.shared_bytes, study_->arena.device())),
      clean_(shared_.device(), 1),
      segments_(upload(program_.segments).first),
      steps_(upload(program_.steps).first),
      once_{upload(program_.once.folds), upload(program_.once.tiles), program_.kind},
      every_trial_{upload(program_.every_trial.folds), upload(program_.every_trial.tiles),
                   program_.kind, program_.tile_states.has_value(),
                   program_.tile_states.value_or(0)} {
  for (const auto& survey : program_.surveys) {
    surveys_.push_back(
        {upload(survey.tiles), survey.subject, survey.perturbation, survey.bytes / sizeof(float)});
  }
}

PerturbContext DeviceProgram::context_for(const at::Tensor& source, const at::Tensor& pooled,
                                          const Copies& copies, const TrialTables& trials) const {
  return {pointer_into<std::byte>(source),
          pointer_into<std::byte>(shared_),
          pointer_into<std::byte>(pooled),
          segments_,
          steps_,
          pointer_into<Stage>(study_->stages),
          study_->perturbations,
          pointer_into<std::byte>(study_->arena),
          trials,
          copies};
}

void DeviceProgram::learn(const at::Tensor& source, const Copies& copies) const {
  const Launches& launches = backend_of(shared_.device()).launches();
  const PerturbContext context = context_for(source, shared_, copies, clean_.tables());
  for (size_t i = 0; i < surveys_.size(); ++i) {
    if (!program_.surveys[i].place.pooled) launches.survey(context, surveys_[i]);
  }
  launches.write(context, once_);
}

void DeviceProgram::write(const at::Tensor& source, const at::Tensor& pooled, const Copies& copies,
                          const TrialTables& trials) const {
  const Launches& launches = backend_of(shared_.device()).launches();
  const PerturbContext context = context_for(source, pooled, copies, trials);
  for (size_t i = 0; i < surveys_.size(); ++i) {
    const auto& survey = program_.surveys[i];
    if (!survey.place.pooled) continue;
    if (survey.arguments == 0) {
      pooled
          .narrow(1, static_cast<int64_t>(survey.place.offset), static_cast<int64_t>(survey.bytes))
          .zero_();
    }
    launches.survey(context, surveys_[i]);
    if (survey.arguments != 0) call_function(survey, pooled);
  }
  launches.write(context, every_trial_);
}

void DeviceProgram::call_function(const KernelProgram::Survey& survey,
                                  const at::Tensor& pooled) const {
  const auto arguments = pooled
                             .narrow(1, static_cast<int64_t>(survey.place.offset),
                                     static_cast<int64_t>(survey.bytes * survey.arguments))
                             .view(at::kFloat)
                             .chunk(survey.arguments, 1);
  // Flat, as the function was tried on when it was read.
  std::vector<at::Tensor> flat;
  flat.reserve(arguments.size());
  for (const at::Tensor& argument : arguments) flat.push_back(argument.flatten());
  arguments[0].copy_(study_->executors.at(survey.perturbation).run(flat).view_as(arguments[0]));
}

}  // namespace jostle
