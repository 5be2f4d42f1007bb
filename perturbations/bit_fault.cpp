#include "perturbations/bit_fault.h"

namespace jostle {

BitFault BitFault::read(Fields& fields, Action action) {
  const Hardening& hardening = fields.hardening();
  BitFault fault{};
  fault.format = NumberFormat::parse(fields, false);
  fault.placement = Placement::parse(fields, fault.format);
  fault.action = action;
  if (!hardening.shielded_bits.empty()) {
    fault.shielded = BitSets::parse(hardening.shielded_bits, fault.format, fields, "protect.bits");
  }
  fault.redundancy = hardening.ecc      ? Redundancy::kEcc
                     : hardening.triple ? Redundancy::kTriple
                                        : Redundancy::kNone;
  fault.ecc_zeroes = hardening.ecc_zeroes;
  fault.ecc_word = static_cast<uint8_t>(hardening.ecc_word);
  if (fault.redundancy != Redundancy::kNone && !fault.placement.by_rate()) {
    fields.reject(fields.has("count") ? "count" : "faults",
                  "strikes data bits only, so ecc and triple would look better than they are. "
                  "Use rate, which strikes check bits and copies too.");
  }
  fields.claims().flips_bits = true;
  fields.claims().guards_bits = true;
  return fault;
}

Effect BitFault::effect(const Exposure& exposure) const {
  // A wrong correction can flip any bit.
  const uint32_t bits = redundancy == Redundancy::kEcc ? format.encoding(exposure.native).all_bits()
                                                       : placement.bits.of(exposure.native);
  Effect effect = format.effect(exposure, placement.strikes() ? bits : 0);
  effect.random = placement.strikes();
  return effect;
}

}  // namespace jostle
