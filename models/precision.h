// Faster arithmetic is taken only where it can neither hide nor worsen the study's perturbations.
#pragma once

#include "models/selection.h"

namespace jostle {

// What the study's perturbations do to the model, over all its points.
struct Impact {
  double finest = kInfinity;  // the smallest relative change made on purpose
  double gain = 1;            // the most that any tensor's largest magnitude can grow by
};

Impact assess_impact(const Study& study, const Model& model, const Selection& selection);

// Never kAuto. TF32 is fp32 where there is no GPU.
Precision choose_precision(Precision asked, const Impact& impact, const Model& model, bool on_gpu);

// Only fp16 has less range than the fp32 in which joined steps hand on their results.
bool may_overflow(Precision precision, double gain);

bool allows_folding(const Impact& impact, Precision precision);

at::ScalarType dtype_of(Precision precision);

// The largest finite magnitude.
double peak_of(const at::Tensor& tensor);

double largest_finite(at::ScalarType dtype);

}  // namespace jostle
