#pragma once

#include <ATen/core/Tensor.h>

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "support/files.h"

namespace jostle {

// A tensor as a file holds it: perhaps unaligned, in Fortran order or big-endian.
struct Array {
  std::string origin;  // such as "'labels' in val.npz", for messages
  at::ScalarType dtype = at::kFloat;
  std::vector<int64_t> sizes;
  Bytes bytes;
  std::shared_ptr<const void> owner;  // of the bytes
  bool fortran_order = false;
  bool big_endian = false;
  // For images: the bytes are one for each value, and stand for these floats, [channels, 256].
  at::Tensor levels;

  static Array of(const at::Tensor& tensor, std::string origin);

  // Checks that the sizes a header claims are those of the bytes that follow it.
  void require_whole() const;

  int64_t rows() const { return sizes.empty() ? 0 : sizes[0]; }
  std::string describe() const;

  // Fills a contiguous host tensor of this dtype with the rows from `first` on.
  void copy_rows(int64_t first, const at::Tensor& into) const;
  at::Tensor read_rows(int64_t first, int64_t count) const;
  at::Tensor read() const;
};

using Arrays = std::map<std::string, Array>;

struct ArrayFile {
  Arrays arrays;  // an .npy file's one array is named "inputs"
  std::string hash;
  std::vector<std::string> numbered_classes;  // see ImageList
};

// safetensors, .npy or .npz, told apart by content.
ArrayFile read_arrays(const std::filesystem::path& path);

}  // namespace jostle
