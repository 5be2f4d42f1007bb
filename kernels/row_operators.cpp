#include "kernels/row_operators.h"

#include <ATen/ops/broadcast_tensors.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/empty_like.h>
#include <ATen/ops/layer_norm.h>
#include <ATen/ops/rms_norm.h>

#include "kernels/backend.h"
#include "kernels/operators.h"

namespace jostle {

namespace {

// [rows, width], or a stack of those.
at::Tensor as_rows(const at::Tensor& tensor, int64_t rank) {
  if (!tensor.defined()) return tensor;
  return (tensor.dim() > rank ? tensor.reshape({tensor.size(0), -1, tensor.size(-1)})
                              : tensor.reshape({-1, tensor.size(-1)}))
      .contiguous();
}

// The inverse, for a result that has as many rows as `input`.
at::Tensor shaped_like(const at::Tensor& rows, const at::Tensor& input, int64_t rank) {
  std::vector<int64_t> sizes = input.sizes().slice(input.dim() - rank).vec();
  sizes.back() = rows.size(-1);
  if (rows.dim() > 2) sizes.insert(sizes.begin(), rows.size(0));
  return rows.view(sizes);
}

at::Tensor normalise_with_aten(const LayerNorm& norm) {
  const auto& [rows, gain, shift, output, epsilon, centres] = norm;
  if (gain.dim() > 1 || shift.dim() > 1) {
    const at::Tensor plain =
        normalise_with_aten({.input = rows, .epsilon = epsilon, .centres = centres});
    return shift.defined() ? shift.unsqueeze(-2).addcmul(plain, gain.unsqueeze(-2))
                           : plain.mul(gain.unsqueeze(-2));
  }
  return centres ? at::layer_norm(rows, rows.size(-1), gain, shift, epsilon)
                 : at::rms_norm(rows, rows.size(-1),
                                gain.defined() ? std::optional(gain) : std::nullopt, epsilon);
}

}  // namespace

at::Tensor fused_linear(Convolution layer, int64_t rank) {
  const auto as_pixels = [](const at::Tensor& rows) {
    return rows.defined() ? rows.unsqueeze(-1).unsqueeze(-1) : rows;
  };
  const at::Tensor input = layer.input;
  layer.input = as_pixels(as_rows(input, rank));
  layer.weight = as_pixels(layer.weight);
  layer.residual = as_pixels(as_rows(layer.residual, rank));
  layer.is_linear = true;
  return shaped_like(fused_convolution(std::move(layer)).flatten(-3), input, rank);
}

at::Tensor layer_norm(LayerNorm norm, int64_t rank) {
  const at::Tensor input = std::exchange(norm.input, as_rows(norm.input, rank));
  const auto& [rows, gain, shift, output, epsilon, centres] = norm;
  std::vector<int64_t> sizes{rows.size(-2), rows.size(-1)};
  if (gain.dim() > 1 || shift.dim() > 1 || rows.dim() > 2)
    sizes.insert(sizes.begin(), (gain.dim() > 1 ? gain : shift.dim() > 1 ? shift : rows).size(0));
  norm.output = at::empty(sizes, rows.options());
  if (!backend_of(input.device()).layer_norm(norm)) norm.output = normalise_with_aten(norm);
  return shaped_like(output, input, rank);
}

at::Tensor rotate(const at::Tensor& input, const at::Tensor& cosines, const at::Tensor& sines) {
  const auto whole = at::broadcast_tensors({input, cosines, sines});
  if (const Rotation rotation{whole[0], whole[1], whole[2], at::empty_like(whole[0])};
      backend_of(input.device()).rotate(rotation))
    return rotation.output;
  const auto halves = input.chunk(2, -1);
  return input.mul(cosines).addcmul(at::cat({halves[1].neg(), halves[0]}, -1), sines);
}

at::Tensor attend_in_one_kernel(Attention attention) {
  auto& [queries, keys, values, bias, output, scale, causal, zeroes_empty_rows] = attention;
  if (bias.defined() && bias.stride(-1) != 1) bias = bias.contiguous();
  // Heads lie side by side, as the layer that follows wants them.
  std::vector<int64_t> sizes{queries.size(-4), queries.size(-2), queries.size(-3),
                             queries.size(-1)};
  for (const at::Tensor& operand : {queries, keys, values, bias}) {
    if (operand.dim() > std::ssize(sizes)) sizes.insert(sizes.begin(), operand.size(0));
  }
  output = at::empty(sizes, queries.options()).transpose(-3, -2);
  return backend_of(queries.device()).attend(attention) ? output : at::Tensor();
}

at::Tensor attend(const Attention& attention) {
  if (at::Tensor fused = attend_in_one_kernel(attention); fused.defined()) return fused;
  const auto& [queries, keys, values, bias, output, scale, causal, zeroes_empty_rows] = attention;
  at::Tensor scores = queries.mul(scale).matmul(keys.mT());
  if (bias.defined())
    scores = scores.unflatten(-4, {-1, bias.size(-4)}).add(bias.unsqueeze(-5)).flatten(-5, -4);
  return scores.softmax(-1).matmul(values);
}

at::Tensor in_wide_elements(const at::Tensor& tensor,
                            const std::function<at::Tensor(const at::Tensor&)>& move) {
  int64_t elements = tensor.size(-1) | tensor.storage_offset();
  for (int64_t axis = 0; axis < tensor.dim() - 1; ++axis) elements |= tensor.stride(axis);
  const bool fits =
      tensor.stride(-1) == 1 && tensor.size(-1) * tensor.element_size() > 16 &&
      (elements * tensor.element_size() | reinterpret_cast<intptr_t>(tensor.data_ptr())) % 16 == 0;
  return fits ? move(tensor.view(at::kComplexDouble)).view(tensor.scalar_type()) : move(tensor);
}

}  // namespace jostle
