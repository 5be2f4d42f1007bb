#pragma once

#include <memory>

#include "models/weight_program.h"

namespace jostle {

// A weight program made ready on one device: its tables, and the weights that all trials share.
// Its work goes to the calling thread's current stream.
class DeviceProgram {
 public:
  // `pristine` is the model's, on the device.
  DeviceProgram(WeightProgram program, const Study& study, at::Tensor pristine);

 private:
  friend class WeightBuffer;

  PerturbContext context_for(const at::Tensor& pooled, const Cursor* cursor,
                             unsigned long long* changed) const;
  template <class T>
  Items<T> upload(const std::vector<T>& items);

  WeightProgram program_;
  at::Tensor pristine_;
  at::Tensor shared_;
  std::vector<at::Tensor> tables_;
  PerturbContext context_{};
  Items<Fold> folds_;
  Items<Tile> tiles_;
  std::vector<Items<Tile>> measured_tiles_;  // follow program_.measurements
};

// One pooled buffer, and the kernel launches that fill it.
class WeightBuffer {
 public:
  explicit WeightBuffer(std::shared_ptr<const DeviceProgram> program);

  // They follow graph.weights, and stay where they are for the buffer's life.
  std::vector<at::Tensor> weights() const;

  // Writes the weights of the trial that `cursor` names, and adds to changed[cursor->row]. Both
  // point to the device's memory.
  void write_trial(const Cursor* cursor, unsigned long long* changed) const;

  // The same outside any recording, for one trial.
  void write_once(const Cursor& cursor) const;

 private:
  void measure(const PerturbContext& context, bool every_trial) const;

  std::shared_ptr<const DeviceProgram> program_;
  at::Tensor pooled_;
};

}  // namespace jostle
