#pragma once

#include "data/array.h"
#include "kernels/backend.h"
#include "perturbations/portable.h"

namespace jostle {

// A batch is one block of memory with every array's rows in the form that the graph takes. All
// batches are the same size, so that one set of kernels serves them: the last is padded with copies
// of its first sample, which scoring leaves out.
class BatchLayout {
 public:
  BatchLayout() = default;
  BatchLayout(int64_t samples, int64_t batch) : samples_(samples), batch_(batch) {}

  // `sizes` are those of a whole batch of it. Returns its position.
  size_t add_column(Array array, at::ScalarType dtype, std::vector<int64_t> sizes,
                    bool channels_last = false);

  // The same layout for other inputs of the same dtypes and sizes.
  BatchLayout with_inputs(const std::vector<Array>& inputs) const {
    BatchLayout other = *this;
    for (size_t i = 0; i < inputs.size(); ++i) other.columns_[i].array = inputs[i];
    return other;
  }

  int64_t batches() const { return ceil_div(samples_, batch_); }
  uint64_t bytes() const { return bytes_; }
  // What a loader needs on the device, for rows on their way into a batch.
  uint64_t staging_bytes() const { return staging_bytes_; }

  // Where a column begins; past the last one, where the batch ends.
  uint64_t offset_of(size_t position) const {
    return position < columns_.size() ? columns_[position].offset : bytes_;
  }

  at::Tensor column(const at::Tensor& batch, size_t position) const;

 private:
  friend class BatchLoader;

  struct Column {
    Array array;
    at::ScalarType dtype;
    std::vector<int64_t> sizes;
    std::vector<int64_t> strides;
    uint64_t offset;
    uint64_t staging_offset;
  };

  int64_t samples_ = 0;
  int64_t batch_ = 1;
  std::vector<Column> columns_;
  uint64_t bytes_ = 0;
  uint64_t staging_bytes_ = 0;
};

// Moves batches from their file to a device, through pinned memory.
class BatchLoader {
 public:
  // The layout and the stream must outlive the loader.
  BatchLoader(const BatchLayout& layout, at::Device device, Stream& stream);

  // The batch is in `into` once the event has passed.
  std::shared_ptr<Event> load(int64_t index, const at::Tensor& into);

 private:
  const BatchLayout& layout_;
  Stream& stream_;
  at::Tensor on_host_;
  at::Tensor on_device_;
  std::shared_ptr<Event> host_is_free_;
};

}  // namespace jostle
