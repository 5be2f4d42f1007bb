#include "models/kernel_program.h"

#include <set>

#include "kernels/memory.h"
#include "support/files.h"
#include "support/text.h"

namespace jostle {

uint64_t draw_key(uint32_t perturbation, const std::string& name) {
  return stable_hash(concat(perturbation, ":", name), 0);
}

Place ProgramBuilder::allocate(uint64_t bytes, bool pooled) {
  uint64_t& used = pooled ? program_.pooled_bytes : program_.shared_bytes;
  return {std::exchange(used, used + aligned(bytes)), pooled};
}

int32_t ProgramBuilder::add_segment(const std::string& name, const Treatment& treatment,
                                    Segment segment) {
  const auto index = static_cast<int32_t>(program_.segments.size());
  const auto [first, is_new] = first_segments_.try_emplace(name, index);
  segment.steps = static_cast<uint32_t>(treatment.chain.size());
  segment.guarded_by = treatment.guarded_by;
  segment.counts_changes = is_new && segment.steps != 0;
  segment.patchable = segment.steps != 0;
  if (is_new) {
    segment.first_step = static_cast<uint32_t>(program_.steps.size());
    for (const auto& [perturbation, target] : treatment.chain) {
      program_.steps.push_back({draw_key(perturbation, name), visit_number(perturbation, target)});
    }
    if (segment.guarded_by != 0) segment.range = allocate(2 * sizeof(float), false).offset;
  } else {
    segment.first_step = program_.segments[first->second].first_step;
    segment.range = program_.segments[first->second].range;
  }
  program_.segments.push_back(segment);
  return index;
}

void ProgramBuilder::add_tiles(int32_t index, std::vector<Tile>& tiles) const {
  const Segment& segment = program_.segments[index];
  for (uint32_t first = 0; first < segment.geometry.size; first += kTileElements) {
    tiles.push_back({segment.source, static_cast<uint32_t>(index), first, segment.geometry.size,
                     segment.stored});
  }
}

Place ProgramBuilder::write(int32_t index, Storage storage, bool pooled,
                            std::optional<Place> fold_scale) {
  Segment& segment = program_.segments[index];
  segment.written = storage;
  segment.folded = fold_scale.has_value();
  segment.fold_scale = fold_scale.value_or(Place{});
  segment.patchable &= !segment.fold_scale.pooled;
  segment.target = allocate(uint64_t{segment.geometry.size} * bytes_of(storage),
                            pooled || segment.fold_scale.pooled);
  add_tiles(index, pass_for(segment.target).tiles);
  return segment.target;
}

void ProgramBuilder::add_range_survey() {
  KernelProgram::Survey survey{SurveyLaunch::Subject::kRange};
  for (const auto& [name, index] : first_segments_) {
    if (program_.segments[index].guarded_by != 0) add_tiles(index, survey.tiles);
  }
  if (!survey.tiles.empty()) program_.surveys.push_back(std::move(survey));
}

// `claim` is offered each visit of the survey's perturbation, whether it is the first of its chain,
// and a place. It returns the bytes that it takes there.
void ProgramBuilder::add_survey(
    KernelProgram::Survey survey,
    const std::function<uint64_t(const Segment&, Step&, bool, Place)>& claim) {
  survey.place = allocate(0, survey.place.pooled);
  for (const auto& [name, index] : first_segments_) {
    const Segment& segment = program_.segments[index];
    for (uint32_t i = 0; i < segment.steps; ++i) {
      Step& step = program_.steps[segment.first_step + i];
      if (perturbation_of(step.visit) != survey.perturbation) continue;
      const uint64_t bytes = claim(segment, step, i == 0, allocate(0, survey.place.pooled));
      if (bytes == 0) continue;
      allocate(bytes, survey.place.pooled);
      add_tiles(index, survey.tiles);
      // Such a survey makes each tile depend on the others.
      for (Segment& form : program_.segments)
        form.patchable &= !survey.place.pooled || form.first_step != segment.first_step;
    }
  }
  survey.bytes = allocate(0, survey.place.pooled).offset - survey.place.offset;
  if (survey.arguments > 1) allocate(survey.bytes * (survey.arguments - 1), true);
  if (survey.bytes != 0) program_.surveys.push_back(std::move(survey));
}

void ProgramBuilder::add_surveys(uint32_t perturbation) {
  using enum SurveyLaunch::Subject;
  PeakGroups groups;
  Preparation preparation = Preparation::kNone;
  for (uint32_t point = 0; point < study_.points.size(); ++point) {
    const Stage& stage = study_.stage(point, perturbation);
    if (stage.peak_groups().scope != PeakScope::kNone) groups = stage.peak_groups();
    preparation = std::max(preparation, stage.preparation());
  }
  for (const bool every_trial : {false, true}) {
    add_survey({kPeaks, perturbation, {}, {0, every_trial}},
               [&](const Segment& segment, Step& step, bool first, Place place) -> uint64_t {
                 if (every_trial == (first || on_activations_)) return 0;
                 step.groups = groups;
                 step.peaks = place;
                 return groups.count(segment.geometry) * sizeof(float);
               });
  }
  if (preparation == Preparation::kNone) return;
  const uint32_t arguments =
      preparation == Preparation::kFunction
          ? 1 + study_.stage(0, perturbation).as<UserFunction>().arguments.size
          : 0;
  add_survey({kPreparation, perturbation, {}, {0, true}, 0, arguments},
             [&](const Segment& segment, Step& step, bool /*first*/, Place place) {
               step.prepared = place.offset;
               return arguments != 0 ? segment.geometry.size * sizeof(float)
                                     : (groups.array_of(groups.count(segment.geometry) - 1) + 1) *
                                           sizeof(uint64_t) * 2;
             });
}

// Looking for faults first costs a little where every tile has one.
bool ProgramBuilder::is_worth_patching() const {
  for (uint32_t point = 0; point < study_.points.size() && !on_activations_; ++point) {
    if (!study_.points[point].random) continue;
    if (std::ranges::any_of(program_.segments, [&](const Segment& segment) {
          return segment.patchable &&
                 std::ranges::all_of(
                     std::span(program_.steps).subspan(segment.first_step, segment.steps),
                     [&](const Step& step) {
                       const Stage& stage = study_.stage(point, perturbation_of(step.visit));
                       return !stage.is_random() || stage.is_sparse() || stage.is_scanned();
                     });
        }))
      return true;
  }
  return false;
}

KernelProgram ProgramBuilder::finish() {
  add_range_survey();
  std::set<uint32_t> perturbations;
  for (const Step& step : program_.steps) perturbations.insert(perturbation_of(step.visit));
  std::set<uint32_t> kinds;
  for (const uint32_t perturbation : perturbations) {
    add_surveys(perturbation);
    for (uint32_t point = 0; point < study_.points.size(); ++point)
      kinds.insert(study_.stage(point, perturbation).kind());
  }
  if (kinds.size() == 1 && std::ranges::all_of(program_.segments, [](const Segment& segment) {
        return segment.steps <= 1;
      }))
    program_.kind = *kinds.begin();
  if (is_worth_patching()) {
    program_.tile_states =
        allocate(program_.every_trial.tiles.size() * sizeof(TileState), true).offset;
  }
  return std::move(program_);
}

}  // namespace jostle
