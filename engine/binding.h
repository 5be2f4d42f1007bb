#pragma once

#include "data/samples.h"
#include "models/elementwise_function.h"
#include "models/selection.h"

namespace jostle {

// A study that has met its model, and the files that it names.
struct BoundStudy {
  Study study;
  Selection selection;
  Functions functions;
};

// Without samples, the sizes of activations stay unknown, which is enough to draw weights.
BoundStudy bind_study(const Study& study, const Model& model, const Samples* samples);

}  // namespace jostle
