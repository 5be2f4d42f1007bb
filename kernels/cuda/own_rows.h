// The project's own kernels for the rows of a transformer. Each returns false, having done nothing,
// if it does not suit.
#pragma once

#include "kernels/layers.h"

namespace jostle::cuda {

bool normalise_rows(const LayerNorm& norm);
bool rotate_rows(const Rotation& rotation);
bool attend_to_rows(const Attention& attention);

}  // namespace jostle::cuda
