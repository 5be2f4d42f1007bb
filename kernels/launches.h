#pragma once

#include "kernels/perturb.h"
#include "kernels/score.h"

namespace jostle {

// The project's own kernels, which each back end runs in the order they are given.
class Launches {
 public:
  virtual ~Launches() = default;

  virtual void survey(const PerturbContext& context, const SurveyLaunch& launch) const = 0;
  virtual void write(const PerturbContext& context, const WriteLaunch& launch) const = 0;
  virtual void score(const ScoreLaunch& launch) const = 0;
};

const Launches& cpu_launches();

}  // namespace jostle
