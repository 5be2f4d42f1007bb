#pragma once

#include "data/array.h"
#include "study/study.h"

namespace jostle {

// The study's images as "inputs" and "labels", decoded on all cores. `channels` is 1 or 3.
ArrayFile read_images(const Study& study, int64_t channels);

}  // namespace jostle
