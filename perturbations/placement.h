// Where a bit-level kind's faults fall: at a rate, by count, or as a file lists them.
#pragma once

#include "perturbations/kind.h"
#include "perturbations/number_format.h"

namespace jostle {

// A set of bits for each dtype that a target can have.
struct BitSets {
  Lanes<uint32_t, 3> by_storage{};

  JOSTLE_HD uint32_t of(Storage native) const { return by_storage[static_cast<int>(native)]; }

  // `names` are bit numbers or fields. None means all.
  static BitSets parse(const std::vector<std::string>& names, const NumberFormat& format,
                       Fields& fields, const std::string& key);
};

struct Placement {
  enum class Method : uint8_t { kRate, kCount, kCampaign, kList };

  // The bits of one target that a count is spread over.
  struct Stretch {
    uint64_t start;
    uint32_t target;
    uint32_t bits;
  };

  struct Listed {
    uint32_t trial;
    uint32_t target;
    uint32_t element;
    uint32_t bits;
  };

  Method method = Method::kRate;
  uint32_t count = 0;  // the most hits in a trial
  double hazard = 0;
  BitSets bits;
  Slice<Stretch> stretches;  // and one more, for the end
  Slice<Listed> listed;      // in order of trial

  static Placement parse(Fields& fields, const NumberFormat& format);

  JOSTLE_HD bool by_rate() const { return method == Method::kRate; }
  bool strikes() const { return hazard > 0 || count > 0; }
  void list_hits(const HitOrder& order, std::vector<Hit>& hits) const;
};

// The first of the scene's hits on its tensor and sample at or after `element`, or else the end.
JOSTLE_HD const Hit* first_hit_from(const Scene& scene, uint32_t element) {
  const Hit wanted{scene.visit, scene.draws.sample, element, 0};
  const Hit* first = scene.hits.first;
  for (uint32_t count = scene.hits.count; count > 0;) {
    const uint32_t half = count / 2;
    const bool before = first[half] < wanted;
    first += before ? half + 1 : 0;
    count = before ? count - half - 1 : half;
  }
  return first;
}

JOSTLE_HD bool is_hit_before(const Scene& scene, const Hit* hit, uint32_t end) {
  return hit != scene.hits.first + scene.hits.count &&
         *hit < Hit{scene.visit, scene.draws.sample, end, 0};
}

}  // namespace jostle
