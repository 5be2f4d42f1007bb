#include "models/tap_program.h"

#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/empty_like.h>

#include "kernels/backend.h"
#include "kernels/memory.h"

namespace jostle {

TapProgram TapProgram::plan(const Study& study, const std::string& name, const Treatment& treatment,
                            const TapShape& shape, at::ScalarType dtype, at::ScalarType native,
                            int64_t batch, int64_t samples) {
  ProgramBuilder builder(study, true);
  const Storage storage = storage_of(dtype);
  builder.write(builder.add_segment(name, treatment,
                                    {.stored = storage,
                                     .native = storage_of(native),
                                     .rounds_to_stored = storage != Storage::kFp32,
                                     .geometry = shape.geometry}),
                storage, true);
  return {shape, builder.finish(), batch, static_cast<uint32_t>(samples)};
}

DeviceTap::DeviceTap(const TapProgram& program, std::shared_ptr<const StudyOnDevice> study)
    : plan_(program), program_(program.kernels, std::move(study)) {}

at::Tensor DeviceTap::samples_first(const at::Tensor& activations) const {
  const auto& [batch_axis, channel_axis, geometry] = plan_.shape;
  return batch_axis == channel_axis ? activations.movedim(batch_axis, 0)
                                    : activations.movedim({batch_axis, channel_axis}, {0, -1});
}

// The kernels read aligned quads.
at::Tensor DeviceTap::rows_of(const at::Tensor& activations) const {
  const at::Tensor rows = samples_first(activations).reshape({plan_.batch, -1}).contiguous();
  const int64_t padding = -rows.size(1) & 3;
  return padding == 0 && rows.storage_offset() % 4 == 0 ? rows
                                                        : at::constant_pad_nd(rows, {0, padding});
}

Copies DeviceTap::copies_of(const at::Tensor& rows) const {
  const auto row_bytes = static_cast<uint64_t>(rows.size(1) * rows.element_size());
  // With nothing else in the pooled buffer, the results lie side by side, as the next node wants.
  const bool results_only = program_.pooled_bytes() == aligned(row_bytes);
  return {static_cast<uint32_t>(plan_.batch), plan_.samples, row_bytes,
          results_only ? row_bytes : program_.pooled_bytes()};
}

void DeviceTap::learn(const at::Tensor& activations) const {
  const at::Tensor rows = rows_of(activations);
  program_.learn(rows, copies_of(rows));
}

at::Tensor DeviceTap::apply(const at::Tensor& activations, const TrialTables& trials) const {
  const at::Tensor rows = rows_of(activations);
  TORCH_CHECK(storage_of(rows.scalar_type()) == plan_.kernels.segments[0].stored,
              "it has another dtype than planned");
  const Copies copies = copies_of(rows);
  const at::Tensor pooled =
      empty_bytes(copies.count * copies.pooled_stride, rows.device()).view({plan_.batch, -1});
  program_.write(rows, pooled, copies, trials);

  const at::Tensor ordered = samples_first(activations);
  const at::Tensor results = pooled.view(rows.scalar_type())
                                 .narrow(1, 0, plan_.shape.geometry.size)
                                 .reshape(ordered.sizes());
  if (ordered.is_contiguous() && results.is_contiguous())
    return results.as_strided(activations.sizes(), activations.strides());
  at::Tensor like_the_input = at::empty_like(activations);
  samples_first(like_the_input).copy_(results);
  return like_the_input;
}

}  // namespace jostle
