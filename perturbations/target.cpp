#include "perturbations/target.h"

namespace jostle {

uint32_t Target::element_at(uint64_t flat_index) const {
  uint64_t element = 0;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    element += flat_index % sizes[axis] * strides[axis];
    flat_index /= sizes[axis];
  }
  return static_cast<uint32_t>(element);
}

uint64_t Target::flat_index_of(uint32_t element) const {
  uint64_t flat_index = 0;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    flat_index = flat_index * sizes[axis] + element / strides[axis] % sizes[axis];
  }
  return flat_index;
}

}  // namespace jostle
