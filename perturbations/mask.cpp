#include "perturbations/mask.h"

#include "support/text.h"

namespace jostle {

Mask Mask::parse(Fields& fields) {
  Mask mask{};
  mask.adds = fields.choice("mode", {"multiply", "add"}) == 1;
  mask.finest = INFINITY;
  std::vector<Layers> masks(fields.targets().size());
  for (const auto& [name, given] : fields.tensor_file("path")) {
    const uint32_t position = fields.find_target("path", name);
    const Target& target = fields.targets()[position];
    const bool stacked = given.sizes.size() == target.sizes.size() + 1 && given.sizes[0] > 0;
    if (target.size == 0) continue;
    if (!std::equal(given.sizes.begin() + (stacked ? 1 : 0), given.sizes.end(),
                    target.sizes.begin(), target.sizes.end())) {
      fields.reject("path", concat("has '", name, "' as [", join(given.sizes),
                                   "], but the tensor is [", join(target.sizes),
                                   "]. Give that shape, or a stack with one for each trial."));
    }
    const auto count = static_cast<uint32_t>(stacked ? given.sizes[0] : 1);
    std::vector<float> resident(given.values.size());

    for (size_t i = 0; i < resident.size(); ++i) {
      const float value = resident[i - i % target.size + target.element_at(i % target.size)] =
          given.values[i];
      mask.largest = std::isnan(value) ? INFINITY : std::max(mask.largest, std::abs(value));
      const float distance = std::abs(mask.adds ? value : value - 1);
      if (distance > 0) mask.finest = std::min(mask.finest, distance);
    }

    const Layers kept{fields.arena().keep(resident), count};
    if (masks[position].count != 0 && masks[position].values.offset != kept.values.offset) {
      fields.reject("path", concat("has different masks for ", join(target.names, " and "),
                                   ", which are tied. Keep one."));
    }
    masks[position] = kept;
    if (!stacked) continue;
    mask.varies = true;
    auto& distinct = fields.claims().distinct_trials;
    distinct = std::min<uint64_t>(distinct.value_or(count), count);
    fields.claims().suggested_trials = distinct;
  }
  mask.masks = fields.arena().keep(masks);
  return mask;
}

}  // namespace jostle
