// Faults in the bits of a stored weight, and the protections that a memory can have against them.
#pragma once

#include "perturbations/onsets.h"
#include "perturbations/placement.h"
#include "perturbations/secded.h"

namespace jostle {

struct BitFault : KindDefaults {
  static constexpr bool kSparse = true;

  enum class Action : uint8_t { kClear, kSet, kFlip };
  enum class Redundancy : uint8_t { kNone, kEcc, kTriple };

  Placement placement;
  NumberFormat format;
  BitSets shielded;
  Action action;
  Redundancy redundancy;
  bool ecc_zeroes;
  uint8_t ecc_word;

  static BitFault read(Fields& fields, Action action);
  Effect effect(const Exposure& exposure) const;
  PeakGroups peak_groups() const { return {format.scope}; }
  uint64_t most_hits() const { return placement.count; }
  void list_hits(const HitOrder& order, std::vector<Hit>& hits) const {
    placement.list_hits(order, hits);
  }

  JOSTLE_HD bool touches(const Scene& scene, uint32_t tile) const {
    if (!placement.by_rate()) {
      return is_hit_before(scene, first_hit_from(scene, tile), tile + kTileElements);
    }
    for (uint32_t plane = 0; plane < planes(); ++plane) {
      if (onsets_in(plane, scene, tile).any()) return true;
    }
    return false;
  }

  template <class Site>
  JOSTLE_HD void store(typename Site::Values& values, const Site& site) const {
    format.round(values, site);
  }

  template <class Site>
  JOSTLE_HD uint32_t suspect_quads(const Site& site) const {
    uint32_t quads = 0;
    if (placement.by_rate()) {
      for (uint32_t plane = 0; plane < planes(); ++plane) {
        quads |= onsets_in(plane, site, site.first).suspect_quads(site);
      }
    } else if (touches(site, site.first / kTileElements * kTileElements)) {
      for (int quad = 0; quad < Site::kQuads; ++quad) {
        const uint32_t first = site.element(4 * quad);
        quads |= (is_hit_before(site, first_hit_from(site, first), first + 4) ? 1U : 0U) << quad;
      }
    }
    return quads;
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    store(values, site);
    strike_quads(values, suspect_quads(site), [&](int quad) {
      return strike(quartet_of(values, quad), site, site.element(4 * quad));
    });
  }

 private:
  // Plane 0 holds the data bits, so their faults are the same under every protection. The others
  // hold check bits or further copies.
  JOSTLE_HD uint32_t planes() const { return 1 + static_cast<uint32_t>(redundancy); }

  // An ECC word is up to four neighbours in memory.
  JOSTLE_HD uint32_t weights_per_word(uint32_t width) const {
    return ecc_word >= 4 * width ? 4 : ecc_word >= 2 * width ? 2 : 1;
  }

  JOSTLE_HD uint32_t slots_in(uint32_t plane, Storage native) const {
    if (plane == 0 || redundancy == Redundancy::kTriple) return placement.bits.of(native);
    const uint32_t width = format.encoding(native).width;
    return (1U << Secded(weights_per_word(width) * width).check_bits()) - 1;
  }

  JOSTLE_HD Onsets onsets_in(uint32_t plane, const Scene& scene, uint32_t element) const {
    return {placement.hazard, count_bits(slots_in(plane, scene.native)), scene.draws, element,
            plane};
  }

  JOSTLE_HD_COLD Words faults_in(uint32_t plane, const Scene& scene, uint32_t first) const {
    Words faults{};
    if (!placement.by_rate()) {
      for (const Hit* hit = first_hit_from(scene, first); is_hit_before(scene, hit, first + 4);
           ++hit) {
        faults[static_cast<int>(hit->element - first)] |= hit->bits;
      }
      return faults;
    }
    const Onsets onsets = onsets_in(plane, scene, first);
    const Words words = scene.draws.of_quad(first / 4, plane);
    for (int i = 0; i < 4; ++i) {
      faults[i] = onsets.faults(scene.draws, first + i, words[i], slots_in(plane, scene.native));
    }
    return faults;
  }

  JOSTLE_HD uint32_t read_back(uint32_t code, uint32_t faults) const {
    return action == Action::kFlip  ? code ^ faults
           : action == Action::kSet ? code | faults
                                    : code & ~faults;
  }

  JOSTLE_HD void correct(Words& read, const Words& written, const Words& check_faults,
                         uint32_t width) const {
    const int weights = static_cast<int>(weights_per_word(width));
    const Secded code(weights * width);
    for (int first = 0; first < 4; first += weights) {
      uint64_t sound = 0;
      uint64_t data = 0;
      for (int i = 0; i < weights; ++i) {
        sound |= uint64_t{written[first + i]} << (i * width);
        data |= uint64_t{read[first + i]} << (i * width);
      }
      if (!code.correct(data, read_back(code.checks_of(sound), check_faults[first])) && ecc_zeroes)
        data = 0;
      for (int i = 0; i < weights; ++i) {
        read[first + i] = static_cast<uint32_t>(data >> (i * width)) & UINT32_MAX >> (32 - width);
      }
    }
  }

  JOSTLE_HD_COLD Quartet strike(Quartet values, Scene scene, uint32_t first) const {
    const uint32_t size = scene.geometry->size;
    const Words struck = faults_in(0, scene, first);
    Words faults = struck;
    if (redundancy == Redundancy::kTriple) {
      const Words second = faults_in(1, scene, first);
      const Words third = faults_in(2, scene, first);
      for (int i = 0; i < 4; ++i)
        faults[i] = (faults[i] & (second[i] | third[i])) | (second[i] & third[i]);
    }
    Words written{};
    Words read{};
    for (int i = 0; i < 4 && first + i < size; ++i) {
      written[i] = format.code_of(values[i], scene, first + i);
      read[i] = read_back(written[i], faults[i] & ~shielded.of(scene.native));
    }
    if (redundancy == Redundancy::kEcc) {
      correct(read, written, faults_in(1, scene, first), format.encoding(scene.native).width);
    }
    for (int i = 0; i < 4 && first + i < size; ++i) {
      const float before = values[i];
      if (read[i] != written[i]) values[i] = format.value_of(read[i], scene, first + i);
      if (read[i] != written[i] || struck[i] != 0) {
        scene.log.add({scene.visit, first + i, read[i] ^ written[i], before, values[i]});
      }
    }
    return values;
  }
};

struct BitFlip : BitFault {
  static constexpr const char* kName = "bit_flip";

  static BitFlip parse(Fields& fields) { return {read(fields, Action::kFlip)}; }
};

struct StuckAt : BitFault {
  static constexpr const char* kName = "stuck_at";

  static StuckAt parse(Fields& fields) {
    const double value = fields.number("value", {0, 1, "0 or 1", true}, kRequired);
    return {read(fields, value == 0 ? Action::kClear : Action::kSet)};
  }
};

}  // namespace jostle
