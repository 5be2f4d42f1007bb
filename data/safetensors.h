#pragma once

#include "data/array.h"

namespace jostle {

// `source` names the bytes in messages, and `owner` keeps them.
Arrays read_safetensors(Bytes bytes, const std::string& source,
                        const std::shared_ptr<const void>& owner);

// The format's names for dtypes.
at::ScalarType safetensors_dtype(const std::string& name, const std::string& origin);
std::string safetensors_name(at::ScalarType dtype);

struct TensorHeading {
  std::string name;
  std::string dtype;
  std::vector<int64_t> sizes;
  uint64_t bytes;
};

// What a file holds before the bytes of these tensors, in this order.
std::string safetensors_header(const std::vector<TensorHeading>& headings);

// The tensors are on the host.
void write_safetensors(const std::map<std::string, at::Tensor>& tensors, std::ostream& out);

}  // namespace jostle
