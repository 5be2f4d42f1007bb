#pragma once

#include "data/array.h"
#include "models/model.h"
#include "models/size_arithmetic.h"

namespace jostle {

// A data set that is known to fit a model's inputs.
struct Samples {
  std::vector<Array> inputs;  // in the model's order
  std::optional<Array> labels;
  std::optional<Array> continuation;  // in multiple choice: which tokens are the answer's
  std::vector<std::string> unused;    // the file's other arrays
  std::string hash;
  int64_t count = 0;
  std::vector<std::string> numbered_classes;  // see ImageList

  // In multiple choice, a sample is this many sequences, and the model's batch counts those.
  int64_t choices = 1;
  Symbols symbols;           // the dynamic sizes that the data fixes
  std::string batch_symbol;  // empty if the model was exported at one batch size
  std::vector<std::string> other_batch_symbols;
  SizeRange batches;  // the batch sizes, in samples, that the model takes

  Symbols symbols_at(int64_t batch) const;

  // A small batch to learn shapes from.
  int64_t probe_batch() const { return std::clamp<int64_t>(2, batches.least, batches.most); }
};

// `source` names the arrays in messages.
Samples fit_samples(ArrayFile file, const std::string& source, const Model& model, Task task);

// The study's data, with its labels file if it has one.
Samples load_samples(
    const Study& study, const Model& model,
    const std::function<ArrayFile(const std::filesystem::path&)>& read = read_arrays);

// Refuses values that are not whole numbers from 0 to `limit` - 1, other than `ignored`.
void require_indices(const Array& array, int64_t limit, std::optional<int64_t> ignored,
                     const std::string& reason);

}  // namespace jostle
