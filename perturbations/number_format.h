// The formats that a memory can hold a weight in.
#pragma once

#include "perturbations/effect.h"

namespace jostle {

// One format's rounding and bit patterns. Values are in units of the format's scale.
struct Encoding {
  uint8_t width = 32;
  uint8_t mantissa = 23;  // bits; 0 for a two's complement integer
  bool has_infinity = true;
  float largest = 0x1.fffffep127F;

  JOSTLE_HD static Encoding of(Storage storage) {
    if (storage == Storage::kFp32) return {};
    return storage == Storage::kFp16 ? Encoding{16, 10, true, 65504}
                                     : Encoding{16, 7, true, 0x1.fep127F};
  }

  JOSTLE_HD bool is_integer() const { return mantissa == 0; }
  JOSTLE_HD uint32_t all_bits() const { return UINT32_MAX >> (32 - width); }

  // To the nearest, ties to even. The 16-bit floats overflow to infinity; the others saturate.
  template <int N>
  JOSTLE_HD void round(Lanes<float, N>& values) const {
    if (is_integer()) {
      JOSTLE_UNROLL
      for (int i = 0; i < N; ++i) {
        const float whole = rintf(values[i] == values[i] ? values[i] : 0) + 0.0F;
        values[i] = whole > largest ? largest : whole < -largest - 1 ? -largest - 1 : whole;
      }
    } else if (width != 32) {
      const uint32_t dropped = 23 - mantissa;
      const float least = least_normal();
      const float anchor = subnormal_anchor();
      const float overflow = width == 16 ? INFINITY : largest;
      JOSTLE_UNROLL
      for (int i = 0; i < N; ++i) {
        const float size = fabsf(values[i]);
        const auto bits = bits_as<uint32_t>(size);
        const uint32_t normal =
            (bits + (1U << (dropped - 1)) - 1 + (bits >> dropped & 1U)) >> dropped << dropped;
        const float near = size < least ? (size + anchor) - anchor : bits_as<float>(normal);
        values[i] =
            size == size ? copysignf(near > largest ? overflow : near, values[i]) : values[i];
      }
    }
  }

  // Of a value that round() leaves alone. An integer may be a rounding error away.
  JOSTLE_HD uint32_t encode(float value) const {
    if (width == 32) return bits_as<uint32_t>(value);
    if (is_integer()) return static_cast<uint32_t>(static_cast<int32_t>(rintf(value))) & all_bits();
    const uint32_t sign = bits_as<uint32_t>(value) >> 31 << (width - 1);
    const float size = fabsf(value);
    const uint32_t shortened = bits_as<uint32_t>(size) >> (23 - mantissa);
    if (!is_finite(size)) {
      const uint32_t payload = has_infinity ? shortened & mantissa_bits() : mantissa_bits();
      return sign | exponent_bits() | (size != size && payload == 0 ? 1 : payload);
    }
    if (size < least_normal()) {
      return sign |
             (bits_as<uint32_t>(size + subnormal_anchor()) - bits_as<uint32_t>(subnormal_anchor()));
    }
    return sign | (shortened - (bias_gap() << mantissa));
  }

  JOSTLE_HD float decode(uint32_t code) const {
    if (width == 32) return bits_as<float>(code);
    if (is_integer()) {
      return static_cast<float>(static_cast<int32_t>(code << (32 - width)) >> (32 - width));
    }
    const uint32_t rest = code & (all_bits() >> 1);
    uint32_t size = (rest + (bias_gap() << mantissa)) << (23 - mantissa);
    if (rest >= (has_infinity ? exponent_bits() : all_bits() >> 1)) {
      size = 0x7f800000U | (rest & mantissa_bits()) << (23 - mantissa);
    } else if (rest <= mantissa_bits()) {
      const float anchor = subnormal_anchor();
      size = bits_as<uint32_t>(bits_as<float>(bits_as<uint32_t>(anchor) + rest) - anchor);
    }
    return bits_as<float>(code >> (width - 1) << 31 | size);
  }

  JOSTLE_HD uint32_t mantissa_bits() const { return (1U << mantissa) - 1; }
  JOSTLE_HD uint32_t exponent_bits() const { return all_bits() >> 1 & ~mantissa_bits(); }

 private:
  JOSTLE_HD uint32_t bias_gap() const { return 128 - (1U << (width - mantissa - 2)); }
  JOSTLE_HD float least_normal() const { return bits_as<float>((bias_gap() + 1) << 23); }

  // The fp32 number whose last place is this format's smallest step.
  JOSTLE_HD float subnormal_anchor() const {
    return bits_as<float>((bias_gap() + 24 - mantissa) << 23);
  }
};

struct NumberFormat {
  bool own = true;  // the dtype that the tensor has in the user's model
  Encoding chosen;
  PeakScope scope = PeakScope::kNone;  // whose peak becomes the largest value
  float step = 1;                      // the scale, where no peak sets it

  // Reads `format` and `per`.
  static NumberFormat parse(Fields& fields, bool required);

  JOSTLE_HD Encoding encoding(Storage native) const { return own ? Encoding::of(native) : chosen; }
  JOSTLE_HD bool is_scaled() const { return scope != PeakScope::kNone || step != 1; }

  // Of rounding, and of faults in these bits of the code.
  Effect effect(const Exposure& exposure, uint32_t faulty_bits) const;

  template <class Site>
  JOSTLE_HD void round(typename Site::Values& values, const Site& site) const {
    if (!is_scaled()) {
      encoding(site.native).round(values);
      return;
    }
    const auto scales =
        site.by_group([&](uint32_t group) { return scale_of(site.measured, group); });
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) values[i] /= scales[i] > 0 ? scales[i] : INFINITY;
    chosen.round(values);
    JOSTLE_UNROLL
    for (int i = 0; i < Site::kLanes; ++i) values[i] *= scales[i];
  }

  // Of a value that has been rounded.
  JOSTLE_HD uint32_t code_of(float value, const Scene& scene, uint32_t element) const {
    if (!is_scaled()) return encoding(scene.native).encode(value);
    const float scale = scale_at(scene, element);
    Lanes<float, 1> units{{scale > 0 ? value / scale : 0}};
    chosen.round(units);
    return chosen.encode(units[0]);
  }

  JOSTLE_HD float value_of(uint32_t code, const Scene& scene, uint32_t element) const {
    const float units = encoding(scene.native).decode(code);
    // Devices differ in which NaN a product gives.
    return is_scaled() && units == units ? units * scale_at(scene, element) : units;
  }

 private:
  JOSTLE_HD float scale_of(const float* peaks, uint32_t group) const {
    return scope == PeakScope::kNone ? step : peaks[group] / chosen.largest;
  }

  JOSTLE_HD float scale_at(const Scene& scene, uint32_t element) const {
    return scale_of(scene.measured, scene.groups->group_of(*scene.geometry, element));
  }
};

}  // namespace jostle
