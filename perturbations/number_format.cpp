#include "perturbations/number_format.h"

#include <bit>
#include <cstdio>

#include "support/text.h"

namespace jostle {
namespace {

Encoding integer_of(unsigned width) {
  return {static_cast<uint8_t>(width), 0, false, static_cast<float>((1U << (width - 1)) - 1)};
}

std::optional<NumberFormat> format_named(const std::string& name) {
  static const std::map<std::string, Encoding> floats{
      {"fp32", Encoding::of(Storage::kFp32)}, {"fp16", Encoding::of(Storage::kFp16)},
      {"bf16", Encoding::of(Storage::kBf16)}, {"fp8", {8, 3, false, 448}},
      {"fp8_e4m3", {8, 3, false, 448}},       {"fp8_e5m2", {8, 2, true, 57344}}};
  if (name == "own") return NumberFormat{};
  if (floats.contains(name)) return NumberFormat{false, floats.at(name)};
  for (unsigned width = 2; width <= 16; ++width) {
    if (name == concat("int", width)) return {{false, integer_of(width), PeakScope::kTensor}};
  }
  // fp32 holds every value of up to 24 bits exactly.
  for (unsigned width = 2; width <= 24 && name.starts_with('q'); ++width) {
    for (unsigned fraction = 0; fraction < width; ++fraction) {
      if (name != concat("q", width - 1 - fraction, ".", fraction)) continue;
      return {{false, integer_of(width), PeakScope::kNone,
               std::ldexp(1.0F, -static_cast<int>(fraction))}};
    }
  }
  return std::nullopt;
}

}  // namespace

NumberFormat NumberFormat::parse(Fields& fields, bool required) {
  const std::string name = fields.word("format", required ? kRequired : std::optional("own"));
  auto format = format_named(name);
  if (!format) {
    fields.reject("format", concat("cannot be '", name, "'. Use own, fp32, fp16, bf16, fp8_e4m3, ",
                                   "fp8_e5m2, int2 to int16, or fixed point of up to 24 bits such ",
                                   "as q3.12 (a sign, 3 integer bits and 12 fraction bits)."));
  }
  if (!format->own && !required) fields.claims().format = name;
  if (fields.has("per")) {
    const bool scalable = format->scope != PeakScope::kNone || name.starts_with("fp8");
    if (!scalable && !fields.sweeps("format")) {
      fields.reject("per", concat("scales integer and fp8 formats, not '", name, "'. Remove it."));
    }
    const bool by_channel = fields.choice("per", {"", "tensor", "channel"}) == 2;
    if (scalable) format->scope = by_channel ? PeakScope::kChannel : PeakScope::kTensor;
  }
  return *format;
}

Effect NumberFormat::effect(const Exposure& exposure, uint32_t faulty_bits) const {
  const Encoding code = encoding(exposure.native);
  const double unit = scope == PeakScope::kNone ? step : exposure.peak / code.largest;
  const int lowest = faulty_bits == 0 ? code.width : std::countr_zero(faulty_bits);
  Effect effect{.reach = 2 * exposure.peak, .random = faulty_bits != 0};
  if (code.is_integer()) {
    effect.reach = faulty_bits != 0 ? (code.largest + 1) * unit : exposure.peak + unit;
    effect.add_change(unit / exposure.peak);
    return effect;
  }
  if (!own) effect.add_change(std::ldexp(1.0, -code.mantissa));
  if (faulty_bits != 0) effect.add_change(std::ldexp(0.5, std::min(lowest - code.mantissa, 0)));
  const bool overflows = !own && code.width == 16 && exposure.peak > code.largest;
  const bool can_be_nan = !code.has_infinity && faulty_bits != 0;
  if ((faulty_bits & code.exponent_bits()) != 0 || overflows || can_be_nan)
    effect.reach = kInfinity;
  return effect;
}

}  // namespace jostle
