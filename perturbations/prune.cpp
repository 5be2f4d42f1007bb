#include "perturbations/prune.h"

namespace jostle {
namespace {

std::vector<float> magnitudes_of(const Target& target) {
  std::vector<float> values = target.clean_values();
  for (float& value : values) value = std::isnan(value) ? INFINITY : std::abs(value);
  return values;
}

// The cuts that take exactly this share of these targets together.
void add_cuts(std::span<const Target> targets, double amount, std::vector<Prune::Cut>& cuts) {
  std::vector<float> all;
  for (const Target& target : targets) {
    const auto magnitudes = magnitudes_of(target);
    all.insert(all.end(), magnitudes.begin(), magnitudes.end());
  }
  const auto going = static_cast<int64_t>(std::nearbyint(amount * static_cast<double>(all.size())));
  float threshold = 0;
  if (going > 0) {
    std::ranges::nth_element(all, all.begin() + going - 1);
    threshold = all[going - 1];
  }
  int64_t ties = going - std::ranges::count_if(all, [&](float size) { return size < threshold; });
  for (const Target& target : targets) {
    const auto magnitudes = magnitudes_of(target);
    uint32_t end = 0;
    for (; end < magnitudes.size() && ties > 0; ++end) ties -= magnitudes[end] == threshold ? 1 : 0;
    cuts.push_back({threshold, end});
  }
}

}  // namespace

Prune Prune::parse(Fields& fields) {
  Prune prune{{},
              fields.number("amount", {0, 1, "a share from 0 to 1 (0.05 means 5%)"}, kRequired)};
  const size_t method = fields.choice("method", {"random", "magnitude", "global_magnitude"});
  prune.random = method == 0;
  if (prune.random) return prune;

  fields.require_weights("pruning by magnitude");
  const auto targets = fields.targets();
  std::vector<Cut> cuts;
  if (const auto scanned = fields.scanned_target()) {
    cuts.resize(*scanned);
    add_cuts(targets.subspan(*scanned, 1), prune.amount, cuts);
  } else if (method == 2) {
    add_cuts(targets, prune.amount, cuts);
  } else {
    for (const Target& target : targets) add_cuts({&target, 1}, prune.amount, cuts);
  }
  prune.cuts = fields.arena().keep(cuts);
  return prune;
}

}  // namespace jostle
