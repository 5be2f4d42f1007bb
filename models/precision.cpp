#include "models/precision.h"

#include <ATen/ops/aminmax.h>

namespace jostle {
namespace {

// A change must be this many times a format's rounding error to count as visible in it. The error
// then adds less than 0.2% to the variance of the change.
constexpr double kVisibleMargin = 16;

// Beyond this, results may near the end of fp32's range, where any reordering can overflow.
constexpr double kOrdinaryGain = 0x1p16;
// fp16 ends at 65504, and the gains of successive layers multiply.
constexpr double kOrdinaryGainInFp16 = 4;

bool is_safe(const Impact& impact, int significant_bits, double most_gain) {
  return impact.finest >= kVisibleMargin * std::ldexp(1.0, -significant_bits) &&
         impact.gain <= most_gain;
}

}  // namespace

Impact assess_impact(const Study& study, const Model& model, const Selection& selection) {
  Impact impact;
  const auto assess = [&](const std::vector<Link>& chain, double peak) {
    for (uint32_t point = 0; point < study.points.size(); ++point) {
      double reach = peak;
      for (const auto& [position, target] : chain) {
        const Effect effect =
            study.stage(point, position)
                .effect({reach, study.perturbations[position].targets[target].native,
                         study.arena.bytes().data()});
        reach = std::isnan(effect.reach) ? kInfinity : effect.reach;
        impact.finest = std::min(impact.finest, effect.finest);
      }
      impact.gain = std::max(impact.gain, peak > 0 ? reach / peak : reach);
    }
  };
  for (int32_t tensor = 0; tensor < std::ssize(model.tensors); ++tensor) {
    if (selection.targets(tensor))
      assess(selection.tensors[tensor].chain, peak_of(model.pristine_tensor(tensor)));
  }
  // The size of activations is not known yet, so both ends of what is usual must be safe.
  for (const Treatment& tap : selection.tap_treatments) {
    for (const double peak : {1e-2, 1e3}) assess(tap.chain, peak);
  }
  return impact;
}

Precision choose_precision(Precision asked, const Impact& impact, const Model& model, bool on_gpu) {
  if (asked != Precision::kAuto) {
    return asked == Precision::kTf32 && !on_gpu ? Precision::kFp32 : asked;
  }
  const at::ScalarType native = model.native_dtype();
  if (native == at::kHalf && is_safe(impact, 11, kOrdinaryGainInFp16)) return Precision::kFp16;
  if (native == at::kBFloat16 && is_safe(impact, 8, kOrdinaryGain)) return Precision::kBf16;
  // With nothing disturbed there is little to speed up, and fp32 is closest to the user's model.
  const bool disturbs = std::isfinite(impact.finest);
  return on_gpu && disturbs && is_safe(impact, 11, kOrdinaryGain) ? Precision::kTf32
                                                                  : Precision::kFp32;
}

bool may_overflow(Precision precision, double gain) {
  return precision == Precision::kFp16 && gain > kOrdinaryGainInFp16;
}

bool allows_folding(const Impact& impact, Precision precision) {
  return is_safe(impact, 20, kOrdinaryGain) && !may_overflow(precision, impact.gain);
}

at::ScalarType dtype_of(Precision precision) {
  if (precision == Precision::kFp16) return at::kHalf;
  return precision == Precision::kBf16 ? at::kBFloat16 : at::kFloat;
}

double peak_of(const at::Tensor& tensor) {
  if (tensor.numel() == 0) return 0;
  // The tensor is dense, and a flat view of it is far quicker to scan than a channels-last one.
  const auto [least, most] = at::aminmax(tensor.as_strided({tensor.numel()}, {1}));
  const double peak = std::max(-least.item().toDouble(), most.item().toDouble());
  return std::isfinite(peak) ? peak : peak_of(tensor.nan_to_num(0, 0, 0));
}

double largest_finite(at::ScalarType dtype) {
  if (dtype == at::kHalf) return std::numeric_limits<at::Half>::max();
  return dtype == at::kBFloat16 ? static_cast<double>(std::numeric_limits<at::BFloat16>::max())
                                : kLargestFloat;
}

}  // namespace jostle
