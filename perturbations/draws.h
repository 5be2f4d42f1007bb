// Random numbers as a pure function of where they are used, so that no schedule, device or resume
// can change a trial. Stored results replay through these definitions: changing one is a new
// format version.
#pragma once

// From a 64-bit product, nvcc makes a third more instructions for each round.
#ifdef __CUDA_ARCH__
#define R123_USE_64BIT 0
#define R123_USE_PHILOX_64BIT 0
#define R123_USE_MULHILO32_MULHI_INTRIN 1
#define R123_MULHILO32_MULHI_INTRIN __umulhi
#endif
#include <Random123/philox.h>

#include "perturbations/portable.h"

namespace jostle {

using Words = Lanes<uint32_t, 4>;

JOSTLE_HD Words philox(const Words& counter, uint64_t key) {
  const philox4x32_ctr_t result = philox4x32_R(
      10, philox4x32_ctr_t{{counter[0], counter[1], counter[2], counter[3]}},
      philox4x32_key_t{{static_cast<uint32_t>(key), static_cast<uint32_t>(key >> 32)}});
  return {{result.v[0], result.v[1], result.v[2], result.v[3]}};
}

// The draws of one perturbation on one tensor in one trial.
struct Draws {
  uint64_t key;  // from the seed, the perturbation's position and the tensor's name
  uint32_t trial;
  uint32_t sample;  // 0 for weights

  // One word each for elements 4·quad to 4·quad + 3. Each `use` is an independent sequence.
  JOSTLE_HD Words of_quad(uint32_t quad, uint32_t use) const {
    return philox({{quad, use, trial, sample}}, key);
  }

  // 128 bits for one element alone, for when its word cannot decide.
  JOSTLE_HD Words of_element(uint32_t element, uint32_t use) const {
    return philox({{element, use | 0x80000000U, trial, sample}}, key);
  }
};

}  // namespace jostle
