#pragma once

#include <ATen/core/Tensor.h>

#include "data/batches.h"
#include "kernels/memory.h"

namespace jostle {

// Gives one evaluator the batches in order, round and round, from wherever it begins.
class BatchSource {
 public:
  virtual ~BatchSource() = default;

  // Returns the index of the batch that next() gives first.
  virtual uint32_t begin() = 0;
  // Ready for the current stream. The caller must be done with the previous batch.
  virtual at::Tensor next() = 0;
  virtual void end() = 0;
};

class ResidentBatches final : public BatchSource {
 public:
  explicit ResidentBatches(std::vector<at::Tensor> batches) : batches_(std::move(batches)) {}

  uint32_t begin() override { return next_ = 0; }
  at::Tensor next() override {
    return batches_[std::exchange(next_, (next_ + 1) % batches_.size())];
  }
  void end() override {}

 private:
  std::vector<at::Tensor> batches_;
  uint32_t next_ = 0;
};

// Loads inputs that came with a request, on the evaluator's own stream.
class PushedBatches final : public BatchSource {
 public:
  PushedBatches(BatchLayout layout, at::Device device, Stream& stream)
      : layout_(std::move(layout)),
        loader_(layout_, device, stream),
        batch_(empty_bytes(layout_.bytes(), device)) {}

  uint32_t begin() override { return next_ = 0; }
  at::Tensor next() override {
    loader_.load(next_++ % layout_.batches(), batch_);
    return batch_;
  }
  void end() override {}

 private:
  BatchLayout layout_;
  BatchLoader loader_;
  at::Tensor batch_;
  uint32_t next_ = 0;
};

}  // namespace jostle
