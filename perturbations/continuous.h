// Uniform and normal variates. They use only operations that IEEE 754 rounds exactly, with fused
// multiply-adds spelled out, so every device gives the same bits and the CPU loops vectorise.
#pragma once

#include "perturbations/site.h"

namespace jostle {

// For positive normal numbers. Relative error below 2e-7.
JOSTLE_HD float portable_log(float x) {
  constexpr int32_t kRootHalf = 0x3f3504f3;
  const int32_t exponent = (bits_as<int32_t>(x) - kRootHalf) >> 23;
  const float f = bits_as<float>(bits_as<int32_t>(x) - exponent * (1 << 23)) - 1.0F;
  // A least-squares fit of (log(1 + f) - f) / f² for 1 + f between √½ and √2.
  float fit = fmaf(0.08808074F, f, -0.14352755F);
  fit = fmaf(fit, f, 0.14910638F);
  fit = fmaf(fit, f, -0.16562997F);
  fit = fmaf(fit, f, 0.1996206F);
  fit = fmaf(fit, f, -0.25002134F);
  fit = fmaf(fit, f, 0.3333396F);
  fit = fmaf(fit, f, -0.49999985F);
  return fmaf(static_cast<float>(exponent), 0.6931472F, fmaf(fit * f, f, f));
}

// Relative error below 2e-7. Arguments beyond ±87 count as ±87.
JOSTLE_HD float portable_exp(float x) {
  constexpr float kRounder = 0x1.8p23F;
  x = clamped(x, -87, 87);
  const float shifted = fmaf(x, 1.442695F, kRounder);
  const float whole = shifted - kRounder;
  const float rest = fmaf(whole, -1.4286068e-6F, fmaf(whole, -0.69314575F, x));
  float series = fmaf(rest, 1.0F / 5040, 1.0F / 720);
  series = fmaf(series, rest, 1.0F / 120);
  series = fmaf(series, rest, 1.0F / 24);
  series = fmaf(series, rest, 1.0F / 6);
  series = fmaf(series, rest, 0.5F);
  series = fmaf(series, rest, 1.0F);
  return fmaf(series, rest, 1.0F) * bits_as<float>((bits_as<uint32_t>(shifted) + 127) << 23);
}

// sqrtf to the bit, for zero and from 2^-100 on. A GPU then needs no branch for the other cases.
JOSTLE_HD float ordinary_sqrt(float x) {
#ifdef __CUDA_ARCH__
  float inverse = fmaxf(x, 0x1p-100F);
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(inverse));
  const float root = x * inverse;
  return fmaf(fmaf(-root, root, x), 0.5F * inverse, root);
#else
  return sqrtf(x);
#endif
}

struct Direction {
  float x;
  float y;
};

// A uniform point on the unit circle: 30 bits give an angle within ±45°, two choose the quadrant.
JOSTLE_HD Direction direction_of(uint32_t word) {
  const float angle = static_cast<float>(bits_as<int32_t>((word << 2) | 2U)) * 3.6572952e-10F;
  const float square = angle * angle;
  float sine = fmaf(square, -1.0F / 5040, 1.0F / 120);
  sine = fmaf(sine, square, -1.0F / 6);
  sine = fmaf(sine * square, angle, angle);
  float cosine = fmaf(square, 1.0F / 40320, -1.0F / 720);
  cosine = fmaf(cosine, square, 1.0F / 24);
  cosine = fmaf(cosine, square, -0.5F);
  cosine = fmaf(cosine, square, 1.0F);
  const bool swapped = (word & 0x40000000U) != 0;
  const uint32_t sign = word & 0x80000000U;
  return {bits_as<float>(bits_as<uint32_t>(swapped ? sine : cosine) ^ sign),
          bits_as<float>(bits_as<uint32_t>(swapped ? cosine : sine) ^ sign)};
}

// One word alone would cut the normal's tails off at 6.8 standard deviations.
JOSTLE_HD_COLD float refined_small_uniform(Draws draws, uint32_t element, uint32_t use,
                                           uint32_t word) {
  const uint64_t bits = uint64_t{word} << 32 | draws.of_element(element, use)[0];
  return (static_cast<float>(bits) + 0.5F) * 0x1p-64F;
}

inline constexpr double kLargestNormal = 9.5;  // the radius at a uniform of 2^-65

// Box-Muller: each pair of neighbouring elements shares a radius and an angle.
template <class Site>
JOSTLE_HD typename Site::Values standard_normals(const Site& site, uint32_t use) {
  constexpr int kPairs = Site::kLanes / 2;
  constexpr uint32_t kCoarseBelow = 1024;
  const auto words = site.words(use);
  Lanes<float, kPairs> uniforms;
  uint32_t least = UINT32_MAX;
  JOSTLE_UNROLL
  for (int pair = 0; pair < kPairs; ++pair) {
    const uint32_t word = words[2 * pair];
    uniforms[pair] = static_cast<float>(static_cast<int32_t>(word >> 1) | 1) * 0x1p-31F;
    least = word < least ? word : least;
  }
  if (least < kCoarseBelow) {
    JOSTLE_UNROLL
    for (int pair = 0; pair < kPairs; ++pair) {
      const uint32_t word = words[2 * pair];
      if (word < kCoarseBelow) {
        uniforms[pair] = refined_small_uniform(site.draws, site.element(2 * pair), use, word);
      }
    }
  }
  typename Site::Values normals;
  JOSTLE_UNROLL
  for (int pair = 0; pair < kPairs; ++pair) {
    const float radius = ordinary_sqrt(-2.0F * portable_log(uniforms[pair]));
    const Direction direction = direction_of(words[2 * pair + 1]);
    normals[2 * pair] = radius * direction.x;
    normals[2 * pair + 1] = radius * direction.y;
  }
  return normals;
}

// Uniform between 0 and 1, and fine enough near 0 for a test such as u < 1e-12.
template <class Site>
JOSTLE_HD typename Site::Values unit_uniforms(const Site& site, uint32_t use) {
  constexpr uint32_t kCoarseBelow = 1U << 16;
  const auto words = site.words(use);
  typename Site::Values uniforms;
  JOSTLE_UNROLL
  for (int i = 0; i < Site::kLanes; ++i) {
    uniforms[i] = words[i] < kCoarseBelow
                      ? refined_small_uniform(site.draws, site.element(i), use, words[i])
                      : clamped(static_cast<float>(words[i]) * 0x1p-32F, 0, 0x1.fffffep-1F);
  }
  return uniforms;
}

// 1 in each lane with this probability. Lanes that have it at one probability do at any higher.
template <class Site>
JOSTLE_HD Lanes<uint32_t, Site::kLanes> happens(double probability, const Site& site,
                                                uint32_t use) {
  const uint32_t bound = probability < 1 ? static_cast<uint32_t>(probability * 0x1p32) : UINT32_MAX;
  const auto words = site.words(use);
  Lanes<uint32_t, Site::kLanes> chosen;
  uint32_t tied = 0;
  JOSTLE_UNROLL
  for (int i = 0; i < Site::kLanes; ++i) {
    chosen[i] = words[i] < bound ? 1 : 0;
    tied |= words[i] == bound ? 1 : 0;
  }
  if (tied == 0) return chosen;
  JOSTLE_UNROLL
  for (int i = 0; i < Site::kLanes; ++i) {
    if (words[i] != bound) continue;
    chosen[i] = refined_small_uniform(site.draws, site.element(i), use, 0) * 0x1p32 <=
                        probability * 0x1p32 - bound
                    ? 1
                    : 0;
  }
  return chosen;
}

// Uniform from -1 to 1, symmetric about 0.
template <class Site>
JOSTLE_HD typename Site::Values signed_uniforms(const Site& site, uint32_t use) {
  const auto words = site.words(use);
  typename Site::Values uniforms;
  JOSTLE_UNROLL
  for (int i = 0; i < Site::kLanes; ++i) {
    uniforms[i] = static_cast<float>(bits_as<int32_t>(words[i] | 1U)) * 0x1p-31F;
  }
  return uniforms;
}

}  // namespace jostle
