#pragma once

#include "data/array.h"

namespace jostle {

Arrays read_safetensors(const std::shared_ptr<const MappedFile>& file);

// The tensors are on the host.
void write_safetensors(const std::map<std::string, at::Tensor>& tensors, std::ostream& out);

}  // namespace jostle
