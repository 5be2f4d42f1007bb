#pragma once

#include <filesystem>
#include <map>

#include "models/graph.h"
#include "perturbations/geometry.h"
#include "study/study.h"

namespace jostle {

struct ModelTensor {
  enum class Kind : uint8_t { kParameter, kBuffer, kConstant };

  std::vector<std::string> names;  // sorted; more than one if the weights are tied
  Kind kind = Kind::kParameter;    // a constant is anything outside the state dict
  at::ScalarType dtype = at::kFloat;
  std::vector<int64_t> sizes;
  std::optional<std::string> overlaps;  // another parameter that shares part of its memory

  std::vector<Role> roles;  // one for each way that it is consumed
  int64_t channel_axis = 0;
  int64_t transposed_groups = 1;

  // Where it lies in the pristine model. Convolution weights lie channels-last and linear ones as
  // [outputs, inputs]. Draws are numbered in that order on every device, with or without rewrites.
  uint64_t offset = 0;
  std::vector<int64_t> strides;

  const std::string& name() const { return names.front(); }
  int64_t size() const { return c10::multiply_integers(sizes); }
  Geometry geometry() const;

  // The tensor as it lies, in `dtype`, at `offset` in a tensor of bytes.
  at::Tensor view(const at::Tensor& bytes, uint64_t at_offset, at::ScalarType as_dtype) const;
};

struct SizeRange {
  int64_t least = 0;
  int64_t most = INT64_MAX;
};

struct Model {
  std::filesystem::path path;
  std::string stamp;  // of the file as it was read
  std::string hash;
  std::string torch_version;  // that exported it

  Graph graph;
  std::vector<std::string> input_names;
  std::vector<std::string> output_names;
  std::map<std::string, SizeRange> size_ranges;  // by symbol

  std::vector<ModelTensor> tensors;
  at::Tensor pristine;  // the bytes of all tensors, on the host; never written after loading

  at::Tensor pristine_tensor(size_t index) const {
    return tensors[index].view(pristine, tensors[index].offset, tensors[index].dtype);
  }

  // The dtype of most of its weights.
  at::ScalarType native_dtype() const;

  // The position of the output that `choice` names or numbers. Without one: "logits", or else the
  // first.
  size_t find_output(const std::optional<std::string>& choice, const std::string& source) const;

  // As in "[batch, 3, 224, 224] float32".
  std::string describe(ValueId value) const;
};

Model load_model(const std::filesystem::path& path);

// PyTorch's name for it.
std::string dtype_name(at::ScalarType dtype);

}  // namespace jostle
