// A trial need not run the nodes before its first disturbed one. Their results are kept from one
// fault-free run, at a few cuts.
#pragma once

#include "models/cuts.h"
#include "models/selection.h"

namespace jostle {

// Finds the first node of a trial whose result can differ from the fault-free run's.
class FirstDisturbance {
 public:
  FirstDisturbance() = default;
  FirstDisturbance(const Study& study, const Model& model, const Selection& selection,
                   const Graph& graph);

  size_t node_in(const Study& study, uint32_t point, uint32_t trial, uint64_t seed_key,
                 Items<Hit> hits) const;

  // Roughly how many trials begin at each node.
  const std::map<size_t, double>& expected() const { return expected_; }

 private:
  struct Visit {
    size_t node;
    Link link;
    uint64_t key;
    uint32_t size;
    Storage native;
  };

  size_t certain_at(const Study& study, uint32_t point) const;
  void expect(const Study& study, uint32_t point);

  std::vector<Visit> visits_;  // of weights, by node
  std::vector<Visit> tap_visits_;
  std::map<uint32_t, size_t> node_by_visit_;
  size_t end_ = 0;
  std::vector<size_t> certain_;  // by point: where every trial is disturbed
  std::map<size_t, double> expected_;
};

struct CutChoice {
  std::vector<Cut> cuts;  // in order
  uint64_t bytes = 0;     // that they keep for one batch of one trial
};

// The cuts that save most within `most_bytes`.
CutChoice choose_cuts(const Graph& graph, const std::map<size_t, double>& expected,
                      uint64_t most_bytes);

// A value that outlives its pass, with the strides and alignment that later kernels were chosen by.
class KeptValue {
 public:
  explicit KeptValue(const c10::IValue& value);

  const c10::IValue& value() const { return value_; }

  // `other` is the same value from another batch.
  void overwrite_with(const KeptValue& other);

 private:
  c10::IValue value_;
  at::Tensor span_;  // the memory that a tensor lies in
};

using KeptValues = std::map<ValueId, KeptValue>;

}  // namespace jostle
