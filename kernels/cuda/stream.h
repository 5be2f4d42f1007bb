#pragma once

#include "kernels/backend.h"

namespace jostle::cuda {

std::unique_ptr<Stream> open_stream(at::Device device, const StreamOptions& options);

}  // namespace jostle::cuda
