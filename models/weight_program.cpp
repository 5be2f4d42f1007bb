#include "models/weight_program.h"

#include <set>

#include "kernels/backend.h"
#include "kernels/memory.h"
#include "models/precision.h"
#include "support/errors.h"
#include "support/files.h"

namespace jostle {
namespace {

class Planner {
 public:
  Planner(const Graph& graph, const Model& model, const Study& study, const Selection& selection,
          Precision precision)
      : graph_(graph), model_(model), study_(study), selection_(selection), precision_(precision) {}

  WeightProgram plan() {
    add_steps();
    for (size_t fold = 0; fold < graph_.folds.size(); ++fold) add_fold(fold);
    for (const WeightUse& use : graph_.weights) program_.bindings.push_back(bind(use));
    // A target that the output does not depend on still counts among the changed weights.
    for (int32_t tensor = 0; tensor < std::ssize(model_.tensors); ++tensor) {
      if (selection_.targets(tensor) && !counted_.contains(tensor)) {
        add_written(tensor, model_.tensors[tensor].dtype, nullptr);
      }
    }
    for (uint32_t position = 0; position < study_.perturbations.size(); ++position) {
      add_measurement(position, false);
      add_measurement(position, true);
    }
    std::set<uint32_t> kinds;
    for (const Step& step : program_.steps) kinds.insert(study_.stage(0, step.perturbation).kind());
    if (kinds.size() == 1) program_.kind = *kinds.begin();
    return std::move(program_);
  }

 private:
  Place allocate(uint64_t bytes, bool pooled) {
    uint64_t& used = pooled ? program_.pooled_bytes : program_.shared_bytes;
    return {std::exchange(used, used + aligned(bytes)), pooled};
  }

  WeightProgram::Pass& pass_for(const Place& place) {
    return place.pooled ? program_.every_trial : program_.once;
  }

  void add_steps() {
    for (size_t tensor = 0; tensor < model_.tensors.size(); ++tensor) {
      first_steps_.push_back(static_cast<uint32_t>(program_.steps.size()));
      for (const uint32_t position : selection_.chains[tensor]) {
        const std::string stream = concat(position, ":", model_.tensors[tensor].name());
        program_.steps.push_back({stable_hash(stream, 0), 0, position});
      }
    }
  }

  int32_t add_segment(int32_t index) {
    if (index == kNoTensor) return kNoSegment;
    const ModelTensor& tensor = model_.tensors[index];
    if (tensor.size() > INT32_MAX) {
      refuse(model_.path.string(), ": '", tensor.name(), "' has 2^31 values or more, too many to ",
             "cast. Run in the model's own precision.");
    }
    const auto segment = static_cast<int32_t>(program_.segments.size());
    program_.segments.push_back({
        .source = tensor.offset,
        .geometry = tensor.geometry(),
        .first_step = first_steps_[index],
        .steps = static_cast<uint32_t>(selection_.chains[index].size()),
        .stored = storage_of(tensor.dtype),
        .rounds_to_stored = held_dtype(tensor, model_, precision_) != at::kFloat,
        .counts_changes = selection_.targets(index) && counted_.emplace(index, segment).second,
    });
    return segment;
  }

  void add_tiles(int32_t index, std::vector<Tile>& tiles) const {
    const Segment& segment = program_.segments[index];
    for (uint32_t first = 0; first < segment.geometry.size; first += kTileElements) {
      tiles.push_back({segment.source, static_cast<uint32_t>(index), first, segment.geometry.size,
                       segment.stored});
    }
  }

  Place add_written(int32_t tensor, at::ScalarType dtype, const Fold* fold) {
    const int32_t index = add_segment(tensor);
    Segment& segment = program_.segments[index];
    segment.written = storage_of(dtype);
    segment.folded = fold != nullptr;
    if (fold != nullptr) segment.fold_scale = fold->scale;
    segment.target = allocate(segment.geometry.size * c10::elementSize(dtype),
                              selection_.targets(tensor) || segment.fold_scale.pooled);
    add_tiles(index, pass_for(segment.target).tiles);
    return segment.target;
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
                      allocate(channels * sizeof(float), pooled),
                      allocate(channels * c10::elementSize(weight.dtype), pooled)});
    pass_for(folds_.back().scale).folds.push_back(folds_.back());
  }

  WeightProgram::Binding bind(const WeightUse& use) {
    const Value& value = graph_.values[use.value];
    const Fold* fold = use.fold ? &folds_[*use.fold] : nullptr;
    if (fold != nullptr && use.tensor == kNoTensor) {
      return {fold->bias, 0, value.dtype, value.sizes, {1}};
    }
    const ModelTensor& tensor = model_.tensors[use.tensor];
    WeightProgram::Binding binding{{}, tensor.offset, value.dtype, tensor.sizes, tensor.strides};
    if (tensor.size() > 0 &&
        (fold != nullptr || selection_.targets(use.tensor) || value.dtype != tensor.dtype)) {
      binding.place = add_written(use.tensor, value.dtype, fold);
    }
    return binding;
  }

  void add_measurement(uint32_t position, bool every_trial) {
    const PeakGroups groups = study_.stage(0, position).peak_groups();
    WeightProgram::Measurement measurement{position, every_trial, {}, program_.pooled_bytes, 0};
    for (const auto& [tensor, segment] : counted_) {
      const auto& chain = selection_.chains[tensor];
      const auto link = std::ranges::find(chain, position);
      const uint32_t peaks = groups.count(program_.segments[segment].geometry);
      if (peaks == 0 || link == chain.end() || (link != chain.begin()) != every_trial) continue;
      program_.steps[first_steps_[tensor] + (link - chain.begin())].measured =
          allocate(peaks * sizeof(float), true).offset;
      add_tiles(segment, measurement.tiles);
    }
    measurement.bytes = program_.pooled_bytes - measurement.offset;
    if (measurement.bytes != 0) program_.measurements.push_back(std::move(measurement));
  }

  const Graph& graph_;
  const Model& model_;
  const Study& study_;
  const Selection& selection_;
  Precision precision_;
  WeightProgram program_;
  std::vector<uint32_t> first_steps_;   // by tensor
  std::map<int32_t, int32_t> counted_;  // the segment that counts each target's changes
  std::vector<Fold> folds_;             // follow graph.folds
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
