#include "perturbations/table.h"

#include <numeric>

#include "support/text.h"

namespace jostle {
namespace {

// The outcomes that can happen.
struct Entries {
  std::vector<double> factors;
  std::vector<double> probabilities;

  static Entries read(Fields& fields, bool with_ones) {
    const auto values = fields.numbers("values", kAnyNumber);
    const auto probabilities = fields.numbers("probabilities", kProbability);
    if (values.size() != probabilities.size()) {
      fields.reject("probabilities",
                    concat("has ", probabilities.size(), " entries but values has ", values.size(),
                           ". Give one for each."));
    }
    check_probabilities(probabilities, fields, "probabilities");
    Entries entries;
    for (size_t i = 0; i < values.size(); ++i) {
      if (probabilities[i] == 0 || (values[i] == 1 && !with_ones)) continue;
      entries.factors.push_back(round_to_factor(values[i]));
      entries.probabilities.push_back(probabilities[i]);
    }
    return entries;
  }

  double total() const { return std::accumulate(probabilities.begin(), probabilities.end(), 0.0); }

  Table table(Arena& arena) const {
    return {{}, Categorical::of(probabilities, arena), arena.keep(factors)};
  }
};

}  // namespace

Table Table::parse(Fields& fields) { return Entries::read(fields, true).table(fields.arena()); }

Effect Table::effect(const Exposure& exposure) const {
  Effect effect{.reach = 0, .random = factors.size > 1};
  for (const double factor : std::span(factors.in(exposure.arena), factors.size)) {
    effect.add_factor(factor, exposure.peak);
  }
  return effect;
}

bool ShortTable::suits(Fields& fields) {
  const auto factors = Entries::read(fields, true).factors;
  return factors.size() <= kMost && std::ranges::all_of(factors, fits_float);
}

ShortTable ShortTable::parse(Fields& fields) {
  ShortTable made{{}, Table::parse(fields)};
  const std::byte* arena = fields.arena().bytes().data();
  const auto& [boundaries, fractions] = made.table.choice;
  for (const Boundary& boundary :
       std::span(boundaries.in(arena), boundaries.size).subspan(fractions)) {
    made.starts[made.count] = boundary.high;
    made.factors[made.count++] = static_cast<float>(made.table.factors.in(arena)[boundary.outcome]);
  }
  return made;
}

bool RareTable::suits(Fields& fields) {
  constexpr double kCommonest = 2e-3;
  return Entries::read(fields, false).total() <= kCommonest;
}

RareTable RareTable::parse(Fields& fields) {
  Entries others = Entries::read(fields, false);
  const double rate = others.total();
  for (double& probability : others.probabilities) probability /= rate;
  if (rate == 0) others = {{1}, {1}};
  return {{}, hazard_of(rate, fields, "probabilities"), others.table(fields.arena())};
}

Effect RareTable::effect(const Exposure& exposure) const {
  Effect effect = others.effect(exposure);
  effect.add_factor(1, exposure.peak);
  effect.random = hazard > 0;
  return effect;
}

}  // namespace jostle
