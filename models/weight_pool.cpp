#include "models/weight_pool.h"

#include "kernels/backend.h"
#include "kernels/launches.h"
#include "kernels/memory.h"

namespace jostle {
namespace {

// A cursor and a count for launches that no evaluator makes.
struct LonePass {
  explicit LonePass(at::Device device, const Cursor& at = {.point = kCleanPoint})
      : cursor(copy_to_device(&at, sizeof(at), device)),
        changed(zeroed_bytes(sizeof(unsigned long long), device)) {}

  at::Tensor cursor;
  at::Tensor changed;
};

}  // namespace

template <class T>
Items<T> DeviceProgram::upload(const std::vector<T>& items) {
  tables_.push_back(copy_to_device(items, pristine_.device()));
  return {pointer_into<T>(tables_.back()), static_cast<uint32_t>(items.size())};
}

DeviceProgram::DeviceProgram(WeightProgram program, const Study& study, at::Tensor pristine)
    : program_(std::move(program)),
      pristine_(std::move(pristine)),
      shared_(zeroed_bytes(program_.shared_bytes, pristine_.device())) {
  context_ = {.pristine = pointer_into<std::byte>(pristine_),
              .shared = pointer_into<std::byte>(shared_),
              .segments = upload(program_.segments).first,
              .steps = upload(program_.steps).first,
              .stages = upload(study.stages).first,
              .perturbations = static_cast<uint32_t>(study.perturbations.size()),
              .arena = upload(study.arena.bytes()).first};
  folds_ = upload(program_.every_trial.folds);
  tiles_ = upload(program_.every_trial.tiles);
  for (const auto& measurement : program_.measurements) {
    measured_tiles_.push_back(upload(measurement.tiles));
  }
  const LonePass clean(pristine_.device());
  backend_of(pristine_.device())
      .launches()
      .write_weights(context_for(shared_, pointer_into<Cursor>(clean.cursor),
                                 pointer_into<unsigned long long>(clean.changed)),
                     upload(program_.once.folds), upload(program_.once.tiles), program_.kind);
}

PerturbContext DeviceProgram::context_for(const at::Tensor& pooled, const Cursor* cursor,
                                          unsigned long long* changed) const {
  PerturbContext context = context_;
  context.pooled = pointer_into<std::byte>(pooled);
  context.cursor = cursor;
  context.changed = changed;
  return context;
}

WeightBuffer::WeightBuffer(std::shared_ptr<const DeviceProgram> program)
    : program_(std::move(program)),
      pooled_(zeroed_bytes(program_->program_.pooled_bytes, program_->pristine_.device())) {
  const LonePass clean(pooled_.device());
  measure(program_->context_for(pooled_, pointer_into<Cursor>(clean.cursor), nullptr), false);
}

std::vector<at::Tensor> WeightBuffer::weights() const {
  std::vector<at::Tensor> weights;
  for (const auto& [place, pristine_offset, dtype, sizes, strides] : program_->program_.bindings) {
    weights.push_back(place ? view_in(place->pooled ? pooled_ : program_->shared_, place->offset,
                                      dtype, sizes, strides)
                            : view_in(program_->pristine_, pristine_offset, dtype, sizes, strides));
  }
  return weights;
}

void WeightBuffer::write_trial(const Cursor* cursor, unsigned long long* changed) const {
  const PerturbContext context = program_->context_for(pooled_, cursor, changed);
  measure(context, true);
  backend_of(pooled_.device())
      .launches()
      .write_weights(context, program_->folds_, program_->tiles_, program_->program_.kind);
}

void WeightBuffer::write_once(const Cursor& cursor) const {
  const LonePass pass(pooled_.device(), cursor);
  write_trial(pointer_into<Cursor>(pass.cursor), pointer_into<unsigned long long>(pass.changed));
}

void WeightBuffer::measure(const PerturbContext& context, bool every_trial) const {
  const auto& measurements = program_->program_.measurements;
  for (size_t i = 0; i < measurements.size(); ++i) {
    if (measurements[i].every_trial != every_trial) continue;
    pooled_
        .narrow(0, static_cast<int64_t>(measurements[i].offset),
                static_cast<int64_t>(measurements[i].bytes))
        .zero_();
    backend_of(pooled_.device())
        .launches()
        .measure(context, program_->measured_tiles_[i], measurements[i].perturbation);
  }
}

}  // namespace jostle
