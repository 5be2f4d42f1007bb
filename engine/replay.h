#pragma once

#include "models/model.h"

namespace jostle {

using StateDict = std::map<std::string, at::Tensor>;

struct FlippedBit {
  std::string tensor;
  uint64_t index;  // in row-major order
  int bit;

  auto operator<=>(const FlippedBit&) const = default;
};

// Draws a study's trials again, through the same kernels as a run.
class Replay {
 public:
  // The model must outlive it.
  Replay(const Study& study, const Model& model, const Plan& plan, at::Device device);
  ~Replay();

  // As it is with its model and files.
  const Study& study() const;

  // On the host, with batch-norm statistics as the point's protection recalibrates them.
  StateDict weights(uint32_t point, uint32_t trial) const;

  // The stored bits that read back wrong, in order.
  std::vector<FlippedBit> flips(uint32_t point, uint32_t trial) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace jostle
