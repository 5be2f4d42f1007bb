// The project's own kernels, which each back end runs in the order they are given.
#pragma once

#include "kernels/perturb.h"
#include "kernels/score.h"

namespace jostle {

class Launches {
 public:
  virtual ~Launches() = default;

  // Raises each peak, which starts at zero, to what `perturbation` receives.
  virtual void measure(const PerturbContext& context, Items<Tile> tiles,
                       uint32_t perturbation) const = 0;
  // `kind` is that of every stage, which selects a leaner kernel, or else kMixedKinds.
  virtual void write_weights(const PerturbContext& context, Items<Fold> folds, Items<Tile> tiles,
                             uint32_t kind) const = 0;
  virtual void score(const ScoreLaunch& launch) const = 0;
};

const Launches& cpu_launches();

}  // namespace jostle
