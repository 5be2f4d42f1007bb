#include "data/batches.h"

#include <c10/util/strides.h>

#include "kernels/memory.h"

namespace jostle {

size_t BatchLayout::add_column(Array array, at::ScalarType dtype, std::vector<int64_t> sizes,
                               bool channels_last) {
  const auto dense = c10::contiguous_strides(sizes);
  const auto elements = static_cast<uint64_t>(c10::multiply_integers(sizes));
  const uint64_t raw_bytes = elements * c10::elementSize(array.dtype);
  auto strides = channels_last ? c10::get_channels_last_strides_2d(sizes)
                               : std::vector<int64_t>(dense.begin(), dense.end());
  columns_.push_back(
      {std::move(array), dtype, std::move(sizes), std::move(strides), bytes_, staging_bytes_});
  bytes_ += aligned(elements * c10::elementSize(dtype));
  staging_bytes_ += aligned(raw_bytes);
  return columns_.size() - 1;
}

at::Tensor BatchLayout::column(const at::Tensor& batch, size_t position) const {
  const Column& column = columns_[position];
  return view_in(batch, batch.storage_offset() + column.offset, column.dtype, column.sizes,
                 column.strides);
}

BatchLoader::BatchLoader(const BatchLayout& layout, at::Device device, Stream& stream)
    : layout_(layout),
      stream_(stream),
      on_host_(staging_bytes(layout.staging_bytes(), device)),
      on_device_(device.is_cpu() ? on_host_ : empty_bytes(layout.staging_bytes(), device)),
      host_is_free_(stream.mark()) {}

std::shared_ptr<Event> BatchLoader::load(int64_t index, const at::Tensor& into) {
  const int64_t first = index * layout_.batch_;
  const int64_t present = std::min(layout_.batch_, layout_.samples_ - first);
  const auto raw_in = [](const at::Tensor& staging, const BatchLayout::Column& column,
                         at::IntArrayRef sizes) {
    return view_in(staging, column.staging_offset, column.array.dtype, sizes,
                   c10::contiguous_strides(sizes));
  };
  host_is_free_->wait();
  for (const auto& column : layout_.columns_) {
    std::vector<int64_t> sizes = column.array.sizes;
    sizes[0] = layout_.batch_;
    const at::Tensor raw = raw_in(on_host_, column, sizes);
    column.array.copy_rows(first, raw.narrow(0, 0, present));
    raw.slice(0, present).copy_(raw.narrow(0, 0, 1));
  }
  on_device_.copy_(on_host_, /*non_blocking=*/true);
  host_is_free_ = stream_.mark();
  for (size_t i = 0; i < layout_.columns_.size(); ++i) {
    const auto& column = layout_.columns_[i];
    layout_.column(into, i).copy_(raw_in(on_device_, column, column.sizes));
  }
  return stream_.mark();
}

}  // namespace jostle
