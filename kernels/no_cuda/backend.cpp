#include "kernels/backend.h"

namespace jostle {

const Backend* cuda_backend() { return nullptr; }

}  // namespace jostle
