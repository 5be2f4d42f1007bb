#include "models/weight_program.h"

#include "kernels/backend.h"
#include "models/precision.h"
#include "support/errors.h"

namespace jostle {
namespace {

class Planner {
 public:
  Planner(const Graph& graph, const Model& model, const Study& study, const Selection& selection,
          Precision precision)
      : graph_(graph),
        model_(model),
        selection_(selection),
        precision_(precision),
        builder_(study, false) {}

  WeightProgram plan() {
    WeightProgram program;
    for (size_t fold = 0; fold < graph_.folds.size(); ++fold) add_fold(fold);
    for (const WeightUse& use : graph_.weights) program.bindings.push_back(bind(use));

    // A target that the output does not depend on still counts among the changed weights.
    for (int32_t index = 0; index < std::ssize(model_.tensors); ++index) {
      const ModelTensor& tensor = model_.tensors[index];
      if (selection_.targets(index) && !builder_.has(tensor.name())) {
        builder_.write(add_segment(index), storage_of(tensor.dtype), true);
      }
    }
    program.kernels = builder_.finish();
    return program;
  }

 private:
  int32_t add_segment(int32_t index) {
    if (index == kNoTensor) return kNoSegment;
    const ModelTensor& tensor = model_.tensors[index];
    if (tensor.size() > INT32_MAX) {
      refuse(model_.path.string(), ": '", tensor.name(), "' has 2^31 values or more, too many to ",
             "cast. Run in the model's own precision.");
    }
    return builder_.add_segment(
        tensor.name(), selection_.tensors[index],
        {.stored = storage_of(tensor.dtype),
         .native = storage_of(tensor.dtype),
         .rounds_to_stored = held_dtype(tensor, model_, precision_) != at::kFloat,
         .geometry = tensor.geometry(),
         .source = tensor.offset});
  }

  void add_fold(size_t index) {
    const FoldedNorm& norm = graph_.folds[index];
    const auto use = std::ranges::find(graph_.weights, index, &WeightUse::fold);
    const Value& weight = graph_.values[use->value];
    const bool pooled = selection_.targets(norm.gain) || selection_.targets(norm.shift) ||
                        selection_.targets(norm.conv_bias);
    const auto channels = static_cast<uint32_t>(weight.sizes[0]);
    folds_.push_back({add_segment(norm.gain), add_segment(norm.shift), add_segment(norm.conv_bias),
                      add_segment(norm.mean), add_segment(norm.variance), channels,
                      static_cast<float>(norm.epsilon), storage_of(weight.dtype),
                      builder_.allocate(channels * sizeof(float), pooled),
                      builder_.allocate(channels * c10::elementSize(weight.dtype), pooled)});
    builder_.add_fold(folds_.back());
  }

  WeightProgram::Binding bind(const WeightUse& use) {
    const Value& value = graph_.values[use.value];
    const Fold* fold = use.fold ? &folds_[*use.fold] : nullptr;
    if (fold != nullptr && use.tensor == kNoTensor)
      return {fold->bias, 0, value.dtype, value.sizes, {1}};

    const ModelTensor& tensor = model_.tensors[use.tensor];
    WeightProgram::Binding binding{{}, tensor.offset, value.dtype, tensor.sizes, tensor.strides};
    const bool varies = selection_.targets(use.tensor) || selection_.recalibrated[use.tensor];
    if (tensor.size() > 0 && (fold != nullptr || varies || value.dtype != tensor.dtype)) {
      binding.place = builder_.write(add_segment(use.tensor), storage_of(value.dtype), varies,
                                     fold != nullptr ? std::optional(fold->scale) : std::nullopt);
    }
    return binding;
  }

  const Graph& graph_;
  const Model& model_;
  const Selection& selection_;
  Precision precision_;
  ProgramBuilder builder_;
  std::vector<Fold> folds_;  // follow graph.folds
};

}  // namespace

WeightProgram plan_weights(const Graph& graph, const Model& model, const Study& study,
                           const Selection& selection, Precision precision) {
  return Planner(graph, model, study, selection, precision).plan();
}

at::ScalarType held_dtype(const ModelTensor& tensor, const Model& model, Precision precision) {
  const bool runs_as_stored = dtype_of(precision) == model.native_dtype();
  return runs_as_stored || !has_storage(tensor.dtype) ? tensor.dtype : at::kFloat;
}

}  // namespace jostle
