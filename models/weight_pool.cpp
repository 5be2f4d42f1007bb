#include "models/weight_pool.h"

#include "kernels/memory.h"

namespace jostle {

DeviceWeights::DeviceWeights(const WeightProgram& program,
                             std::shared_ptr<const StudyOnDevice> study, at::Tensor pristine)
    : program_(program.kernels, std::move(study)),
      bindings_(program.bindings),
      pristine_(std::move(pristine)) {
  program_.learn(pristine_, {});
}

WeightBuffer::WeightBuffer(std::shared_ptr<const DeviceWeights> weights, int64_t trials)
    : weights_(std::move(weights)) {
  const auto bytes = static_cast<int64_t>(weights_->program_.pooled_bytes());
  pooled_ = zeroed_bytes(trials * bytes, weights_->pristine_.device()).view({trials, bytes});
}

std::vector<at::Tensor> WeightBuffer::weights() const {
  std::vector<at::Tensor> weights;
  for (auto [place, pristine_offset, dtype, sizes, strides] : weights_->bindings_) {
    if (place && place->pooled && pooled_.size(0) > 1) {
      sizes.insert(sizes.begin(), pooled_.size(0));
      strides.insert(strides.begin(),
                     pooled_.size(1) / static_cast<int64_t>(c10::elementSize(dtype)));
    }
    const at::Tensor& block = !place          ? weights_->pristine_
                              : place->pooled ? pooled_
                                              : weights_->program_.shared();
    weights.push_back(
        view_in(block, place ? place->offset : pristine_offset, dtype, sizes, strides));
  }
  return weights;
}

void WeightBuffer::write(const TrialTables& trials) const {
  const Copies copies{.count = static_cast<uint32_t>(pooled_.size(0)),
                      .pooled_stride = static_cast<uint64_t>(pooled_.size(1))};
  weights_->program_.write(weights_->pristine_, pooled_, copies, trials);
}

}  // namespace jostle
