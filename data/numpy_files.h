#pragma once

#include "data/array.h"

namespace jostle {

inline bool looks_like_npy(Bytes bytes) { return as_text(bytes).starts_with("\x93NUMPY"); }

Arrays read_npy(const std::shared_ptr<const MappedFile>& file);
Arrays read_npz(const std::shared_ptr<const MappedFile>& file);

}  // namespace jostle
