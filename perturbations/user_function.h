#pragma once

#include "perturbations/continuous.h"
#include "perturbations/kind.h"

namespace jostle {

// The user's element-wise PyTorch function. The kernel writes its arguments side by side, LibTorch
// runs it over all targets at once, and the result replaces the first argument.
struct UserFunction : KindDefaults {
  static constexpr const char* kName = "function";
  static constexpr bool kHeavy = true;
  static constexpr Preparation kPreparation = Preparation::kFunction;

  struct Argument {
    enum class Source : uint32_t { kNumber, kNormal, kUniform };
    Source source;
    float number;
  };

  Slice<Argument> arguments;  // after the weight

  static UserFunction parse(Fields& fields) {
    using enum Argument::Source;
    std::vector<Argument> arguments;
    for (const auto& name : fields.function_file("path")) {
      if (fields.says(name, "normal") || fields.says(name, "uniform")) {
        arguments.push_back(
            {fields.choice(name, {"", "normal", "uniform"}) == 1 ? kNormal : kUniform, 0});
      } else {
        constexpr Range kArgument{-kInfinity, kInfinity, R"("normal", "uniform" or a number)"};
        arguments.push_back(
            {kNumber, static_cast<float>(fields.number(name, kArgument, kRequired))});
      }
    }
    return {{}, fields.arena().keep(arguments)};
  }

  Effect effect(const Exposure& exposure) const {
    Effect effect = Effect::unknown();
    effect.random = std::ranges::any_of(
        std::span(arguments.in(exposure.arena), arguments.size),
        [](const Argument& argument) { return argument.source != Argument::Source::kNumber; });
    return effect;
  }

  // `spacing` is the number of floats from one argument to the next.
  template <class Site>
  JOSTLE_HD void expose(const typename Site::Values& values, const Site& site,
                        uint64_t spacing) const {
    auto* plane = reinterpret_cast<float*>(site.prepared);
    site.write(values, plane);
    for (uint32_t use = 0; use < arguments.size; ++use) {
      const Argument argument = arguments.in(site.arena)[use];
      typename Site::Values drawn;
      for (float& value : drawn.lane) value = argument.number;
      if (argument.source == Argument::Source::kNormal) drawn = standard_normals(site, use);
      if (argument.source == Argument::Source::kUniform) drawn = unit_uniforms(site, use);
      site.write(drawn, plane += spacing);
    }
  }

  template <class Site>
  JOSTLE_HD void apply(typename Site::Values& values, const Site& site) const {
    values = site.read(reinterpret_cast<const float*>(site.prepared));
  }
};

}  // namespace jostle
