#include "perturbations/stage.h"

#include <new>

namespace jostle {
namespace {

template <class... Kinds>
std::vector<std::string> names_of(KindList<Kinds...> /*kinds*/) {
  return {Kinds::kName...};
}

}  // namespace

std::vector<std::string> Stage::kind_names() {
  auto names = names_of(AllKinds{});
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

Stage Stage::parse(const std::string& kind_name, Fields& fields) {
  Stage stage;
  stage.scanned_target_ = fields.scanned_target().value_or(kEveryTarget);
  for (bool parsed = false; !parsed; stage.kind_ += parsed ? 0 : 1) {
    stage.visit([&]<class Kind>(const Kind& /*blank*/) {
      if (kind_name != Kind::kName || !Kind::suits(fields)) return;
      new (&stage.parameters_) Kind(Kind::parse(fields));
      stage.sparse_ = Kind::kSparse;
      parsed = true;
    });
  }
  stage.random_ = stage.effect({1, Storage::kFp32, fields.arena().bytes().data()}).random;
  return stage;
}

Effect Stage::effect(const Exposure& exposure) const {
  Effect effect{};
  visit([&](const auto& kind) { effect = kind.effect(exposure); });
  return effect;
}

PeakGroups Stage::peak_groups() const {
  PeakGroups groups;
  visit([&](const auto& kind) { groups = kind.peak_groups(); });
  return groups;
}

Preparation Stage::preparation() const {
  Preparation preparation{};
  visit([&]<class Kind>(const Kind& kind) {
    if constexpr (Kind::kPreparation == Preparation::kSums) {
      if (!kind.wants_sums()) return;
    }
    preparation = Kind::kPreparation;
  });
  return preparation;
}

uint64_t Stage::most_hits() const {
  uint64_t most = 0;
  visit([&](const auto& kind) { most = kind.most_hits(); });
  return most;
}

void Stage::list_hits(const HitOrder& order, std::vector<Hit>& hits) const {
  visit([&](const auto& kind) { kind.list_hits(order, hits); });
}

}  // namespace jostle
