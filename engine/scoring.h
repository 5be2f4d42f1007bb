#pragma once

#include "data/samples.h"

namespace jostle {

// How a model's output is read as rows of scores over classes, and what each row should say.
struct Scoring {
  Task task = Task::kClassification;
  int64_t classes = 0;
  int64_t rows_per_sample = 1;
  int64_t class_axis = -1;      // of the output
  std::optional<Array> labels;  // one for each row; in a regression, one for each output
  std::vector<Metric> metrics;
  std::vector<uint64_t> class_sizes;  // if scores are kept per class
};

// `output` has its sizes at a batch of `batch` samples. Checks the labels against it.
Scoring plan_scoring(const Study& study, const Model& model, const Samples& samples,
                     const Value& output, int64_t batch);

// The contiguous [rows, classes] that the scoring kernel reads, from the stacked outputs of one
// trial or several. Multiple choice also needs the batch's tokens and the mask of each answer's.
at::Tensor rows_of(const Scoring& scoring, const at::Tensor& output, const at::Tensor& tokens,
                   const at::Tensor& continuation);

}  // namespace jostle
