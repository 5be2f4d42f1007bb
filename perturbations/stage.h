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
  static Stage parse(const std::string& kind_name, Fields& fields);

  Effect effect(const Exposure& exposure) const;
  PeakGroups peak_groups() const;
  Preparation preparation() const;
  uint64_t most_hits() const;
  void list_hits(const HitOrder& order, std::vector<Hit>& hits) const;

  uint32_t kind() const { return kind_; }
  JOSTLE_HD bool is_random() const { return random_; }
  bool is_sparse() const { return sparse_; }

  // Under each = "tensor", it disturbs one target and only stores the others.
  bool is_scanned() const { return scanned_target_ != kEveryTarget; }
  JOSTLE_HD bool disturbs(uint32_t target) const {
    return scanned_target_ == kEveryTarget || scanned_target_ == target;
  }

  // False promises that this trial does no more to the tile than store it.
  JOSTLE_HD bool touches(const Scene& scene, uint32_t tile) const {
    bool touched = false;
    if (disturbs(target_of(scene.visit)))
      visit([&](const auto& kind) { touched = kind.touches(scene, tile); });
    return touched;
  }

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
  static constexpr uint32_t kEveryTarget = UINT32_MAX;

  template <class... Kinds, class Visitor>
  JOSTLE_HD void visit_among(KindList<Kinds...> /*kinds*/, Visitor& visitor) const {
    uint32_t position = 0;
    (void)((kind_ == position++ && (visitor(as<Kinds>()), true)) || ...);
  }

  alignas(16) Lanes<std::byte, 112> parameters_{};
  uint32_t kind_ = 0;
  uint32_t scanned_target_ = kEveryTarget;
  bool random_ = false;
  bool sparse_ = false;
};

}  // namespace jostle
