#include "data/array.h"

#include <ATen/Parallel.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/from_blob.h>

#include "data/numpy_files.h"
#include "data/safetensors.h"
#include "models/model.h"
#include "support/errors.h"
#include "support/zip_archive.h"

namespace jostle {

Array Array::of(const at::Tensor& tensor, std::string origin) {
  const auto held = std::make_shared<at::Tensor>(tensor.contiguous());
  return {std::move(origin), held->scalar_type(), held->sizes().vec(),
          Bytes(static_cast<const std::byte*>(held->const_data_ptr()), held->nbytes()), held};
}

void Array::require_whole() const {
  auto claimed = static_cast<double>(c10::elementSize(dtype));
  for (const int64_t size : sizes) claimed *= size < 0 ? NAN : static_cast<double>(size);
  if (claimed != static_cast<double>(bytes.size())) {
    refuse(origin, " claims to be ", describe(), " but holds ", bytes.size(),
           " bytes. The file is truncated or damaged; save or copy it again.");
  }
}

std::string Array::describe() const { return concat("[", join(sizes), "] ", dtype_name(dtype)); }

void Array::copy_rows(int64_t first, const at::Tensor& into) const {
  if (into.numel() == 0) return;
  if (levels.defined()) {
    const int64_t pixels = sizes[2] * sizes[3];
    const auto* held = reinterpret_cast<const uint8_t*>(bytes.data()) + first * sizes[1] * pixels;
    at::parallel_for(0, into.size(0) * sizes[1], 1, [&](int64_t begin, int64_t end) {
      for (int64_t plane = begin; plane < end; ++plane) {
        const float* level = levels.const_data_ptr<float>() + plane % sizes[1] * 256;
        std::transform(held + plane * pixels, held + (plane + 1) * pixels,
                       into.data_ptr<float>() + plane * pixels,
                       [level](uint8_t value) { return level[value]; });
      }
    });
    return;
  }

  // As bytes, with an element's bytes for a last axis, so that alignment does not matter.
  const auto rank = std::ssize(sizes);
  std::vector<int64_t> shape = sizes;
  shape.push_back(static_cast<int64_t>(c10::elementSize(dtype)));
  std::vector<int64_t> strides(rank + 1, 1);
  int64_t step = shape.back();
  for (int64_t i = 0; i < rank; ++i) {
    const int64_t axis = fortran_order ? i : rank - 1 - i;
    strides[axis] = step;
    step *= sizes[axis];
  }
  at::Tensor source =
      at::from_blob(const_cast<std::byte*>(bytes.data()), shape, strides, at::kByte);
  if (rank > 0) source = source.narrow(0, first, into.size(0));
  at::from_blob(into.data_ptr(), source.sizes(), at::kByte)
      .copy_(big_endian ? source.flip(-1) : source);
}

at::Tensor Array::read_rows(int64_t first, int64_t count) const {
  std::vector<int64_t> shape = sizes;
  if (!shape.empty()) shape[0] = count;
  at::Tensor rows = at::empty(shape, dtype);
  copy_rows(first, rows);
  return rows;
}

at::Tensor Array::read() const { return read_rows(0, rows()); }

ArrayFile read_arrays(const std::filesystem::path& path) {
  const auto file = std::make_shared<const MappedFile>(path);
  Arrays arrays = looks_like_npy(file->bytes()) ? read_npy(file)
                  : ZipArchive::looks_like_one(file->bytes())
                      ? read_npz(file)
                      : read_safetensors(file->bytes(), path, file);
  return {std::move(arrays), digest(file->bytes())};
}

}  // namespace jostle
