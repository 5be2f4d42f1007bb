#include "engine/ledger.h"

#include <bit>

#include "kernels/memory.h"
#include "models/kernel_program.h"

namespace jostle {

uint64_t Ledger::Shape::hits_per_trial(const Study& study) const {
  uint64_t hits = 0;
  for (size_t position = 0; position < study.perturbations.size(); ++position) {
    uint64_t most = 0;
    for (uint32_t point = 0; point < study.points.size(); ++point)
      most = std::max(most, study.stage(point, position).most_hits());
    hits += most * (study.perturbations[position].subject == Subject::kWeights ? 1 : samples);
  }
  return hits;
}

uint64_t Ledger::Shape::bytes_per_row(const Study& study) const {
  return hits_per_trial(study) * sizeof(Hit) + sizeof(TrialState) + classes * sizeof(uint32_t) +
         flips_per_trial * sizeof(Flip) + batches * sizeof(Tally);
}

Ledger::Ledger(const Study& study, const Shape& shape, at::Device device)
    : study_(study),
      shape_(shape),
      hits_(aligned(sizeof(Cursor))),
      states_(hits_ + aligned(shape.rows * shape.hits_per_trial(study) * sizeof(Hit))),
      class_hits_(states_ + aligned(shape.rows * sizeof(TrialState))),
      flips_(class_hits_ + aligned(shape.rows * shape.classes * sizeof(uint32_t))),
      tallies_(flips_ + aligned(uint64_t{shape.rows} * shape.flips_per_trial * sizeof(Flip))),
      on_device_(zeroed_bytes(tallies_ + shape.rows * shape.batches * sizeof(Tally), device)),
      on_host_(device.is_cpu() ? on_device_ : staging_bytes(on_device_.numel(), device)) {}

template <class T>
T* Ledger::host(uint64_t offset) const {
  return pointer_into<T>(on_host_, offset);
}

void Ledger::copy(const at::Tensor& from, const at::Tensor& to, uint64_t begin,
                  uint64_t end) const {
  if (on_device_.is_cpu()) return;
  const auto part = [&](const at::Tensor& block) {
    return block.slice(0, static_cast<int64_t>(begin), static_cast<int64_t>(end));
  };
  part(to).copy_(part(from), /*non_blocking=*/true);
}

void Ledger::list_hits(const Cursor& cursor, uint32_t trial, std::vector<Hit>& hits) const {
  hits.clear();
  if (cursor.point == kCleanPoint || cursor.fault_free) return;
  for (uint32_t position = 0; position < study_.perturbations.size(); ++position) {
    const Stage& stage = study_.stage(cursor.point, position);
    if (stage.most_hits() == 0) continue;
    const bool on_weights = study_.perturbations[position].subject == Subject::kWeights;
    stage.list_hits(
        {draw_key(position, "") ^ cursor.seed_key, position, trial,
         on_weights ? 1 : static_cast<uint32_t>(shape_.samples), study_.arena.bytes().data()},
        hits);
  }
  std::sort(hits.begin(), hits.end());
}

void Ledger::begin(Cursor cursor, uint32_t trials) {
  if (cursor.point != kCleanPoint && !cursor.fault_free) {
    cursor.protection = static_cast<uint8_t>(study_.points[cursor.point].protection);
    cursor.zeroes_outliers = study_.protections[cursor.protection].zeroes;
  }
  *host<Cursor>(0) = cursor_ = cursor;
  std::memset(host<std::byte>(states_), 0, flips_ - states_);
  uint32_t listed = 0;
  std::vector<Hit> hits;
  for (uint32_t row = 0; row < trials; ++row) {
    list_hits(cursor, cursor.trial + row, hits);
    std::ranges::copy(hits, host<Hit>(hits_) + listed);
    host<TrialState>(states_)[row] = {.first_hit = listed,
                                      .hits = static_cast<uint32_t>(hits.size())};
    listed += hits.size();
  }
  copy(on_host_, on_device_, 0, flips_);
}

void Ledger::fetch(uint32_t trials) {
  copy(on_device_, on_host_, states_, tallies_ + trials * shape_.batches * sizeof(Tally));
}

TrialTables Ledger::tables() const {
  return {pointer_into<Cursor>(on_device_), pointer_into<TrialState>(on_device_, states_),
          pointer_into<Hit>(on_device_, hits_), pointer_into<Flip>(on_device_, flips_),
          shape_.flips_per_trial};
}

void Ledger::point_at_results(ScoreLaunch& launch) const {
  launch.cursor = pointer_into<Cursor>(on_device_);
  launch.class_hits =
      shape_.classes == 0 ? nullptr : pointer_into<uint32_t>(on_device_, class_hits_);
  launch.tallies = pointer_into<Tally>(on_device_, tallies_);
}

Items<Hit> Ledger::hits_of(uint32_t row) const {
  const TrialState& state = host<TrialState>(states_)[row];
  return {host<Hit>(hits_) + state.first_hit, state.hits};
}

uint32_t Ledger::flip_count(uint32_t row) const { return host<TrialState>(states_)[row].flips; }

std::span<const Flip> Ledger::flips_of(uint32_t row) const {
  return {host<Flip>(flips_) + size_t{row} * shape_.flips_per_trial,
          std::min(flip_count(row), shape_.flips_per_trial)};
}

std::optional<Fault> Ledger::fault_of(uint32_t row) const {
  if (flips_of(row).empty()) return std::nullopt;
  const Hit& hit = *hits_of(row).first;
  const Flip& flip = flips_of(row)[0];
  const Target& target =
      study_.perturbations[perturbation_of(hit.visit)].targets[target_of(hit.visit)];
  return Fault{target_of(hit.visit), static_cast<uint32_t>(target.flat_index_of(hit.element)),
               static_cast<uint32_t>(std::countr_zero(hit.bits)), flip.before, flip.after};
}

TrialRow Ledger::read(uint32_t row) const {
  // In the data's order, whichever batch a streamed trial began with.
  Tally total{};
  for (const Tally& tally : std::span(host<Tally>(tallies_) + row * shape_.batches, shape_.batches))
    total.merge(tally);
  TrialRow result{static_cast<uint32_t>(cursor_.point), cursor_.trial + row};
  for (int metric = 0; metric < kMetricCount; ++metric)
    result.scores[metric] = total.sums[metric] / total.rows;
  const TrialState& state = host<TrialState>(states_)[row];
  result.scores[kChanged] = static_cast<double>(state.changed);
  result.scores[kChangedActivations] = static_cast<double>(state.changed_activations);
  result.scores[kPerplexity] = std::exp(result.scores[kLoss]);
  const auto* class_hits = host<uint32_t>(class_hits_) + row * shape_.classes;
  result.class_hits.assign(class_hits, class_hits + shape_.classes);
  result.fault = fault_of(row);
  return result;
}

}  // namespace jostle
