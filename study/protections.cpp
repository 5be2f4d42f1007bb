#include "study/protections.h"

#include "study/section.h"
#include "support/text.h"

namespace jostle {

Protection Protection::parse(Section& section, Places& places) {
  section.require("kind");
  const auto kinds = section.words("kind");
  for (const auto& kind : kinds) {
    section.to_choice(
        "kind", kind,
        {"clip", "range", "ecc", "triple", "bits", "drift_compensation", "recalibrate"});
  }
  const auto has = [&](const char* kind) { return std::ranges::count(kinds, kind) != 0; };

  Protection protection{section.name(),
                        section.find("name") != nullptr ? section.text("name") : join(kinds, "+")};
  Hardening& hardening = protection.hardening;
  hardening = {
      .ecc = has("ecc"), .triple = has("triple"), .drift_compensation = has("drift_compensation")};
  protection.clips_weights = has("clip");
  protection.limits_activations = has("range");
  if (hardening.ecc && hardening.triple)
    section.reject("kind", "has both ecc and triple. Give each its own table.");
  if (hardening.ecc) {
    hardening.ecc_word = section.integer("word", 2, 64).value_or(64);
    hardening.ecc_zeroes = section.choice("uncorrectable", {"keep", "zero"}) == 1;
  }
  if (has("bits")) {
    section.require("bits");
    hardening.shielded_bits = section.words("bits");
  }
  if (has("range")) protection.modules = section.words("modules");
  if (has("range") || has("clip"))
    protection.zeroes = section.choice("outside", {"clamp", "zero"}) == 1;
  if (has("recalibrate")) protection.calibration = section.path("data", places);
  section.finish();
  return protection;
}

Json Protection::meaning() const {
  return {name,
          hardening.ecc,
          hardening.ecc_zeroes,
          hardening.ecc_word,
          hardening.triple,
          hardening.shielded_bits,
          hardening.drift_compensation,
          clips_weights,
          limits_activations,
          modules,
          zeroes};
}

}  // namespace jostle
