#include "perturbations/stage.h"

#include <new>

namespace jostle {
namespace {

template <class... Kinds>
std::vector<std::string> names_of(KindList<Kinds...> /*kinds*/) {
  return {Kinds::kName...};
}

}  // namespace

std::vector<std::string> Stage::kind_names() { return names_of(AllKinds{}); }

Stage Stage::parse(size_t kind, Fields& fields) {
  Stage stage;
  stage.kind_ = static_cast<uint32_t>(kind);
  stage.visit([&]<class Kind>(const Kind& /*blank*/) {
    new (&stage.parameters_) Kind(Kind::parse(fields));
  });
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

}  // namespace jostle
