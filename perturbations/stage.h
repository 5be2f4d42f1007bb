#pragma once

#include <string>
#include <type_traits>
#include <vector>

#include "perturbations/kinds.h"

namespace jostle {

// One perturbation at one sweep point: any kind's parameters, as bytes that a device can read.
class Stage {
 public:
  static std::vector<std::string> kind_names();
  static Stage parse(size_t kind, Fields& fields);

  Effect effect(const Exposure& exposure) const;
  PeakGroups peak_groups() const;
  uint32_t kind() const { return kind_; }

  // The caller knows that this is the stage's kind.
  template <class Kind>
  JOSTLE_HD const Kind& as() const {
    static_assert(sizeof(Kind) <= sizeof(parameters_) && std::is_trivially_copyable_v<Kind>);
    return *reinterpret_cast<const Kind*>(&parameters_);
  }

  template <class Visitor>
  JOSTLE_HD void visit(Visitor&& visitor) const {
    visit_among(AllKinds{}, visitor);
  }

 private:
  template <class... Kinds, class Visitor>
  JOSTLE_HD void visit_among(KindList<Kinds...> /*kinds*/, Visitor& visitor) const {
    uint32_t position = 0;
    (void)((kind_ == position++ && (visitor(as<Kinds>()), true)) || ...);
  }

  alignas(16) Lanes<std::byte, 112> parameters_{};
  uint32_t kind_ = 0;
};

}  // namespace jostle
