#include "engine/clean_prefix.h"

#include <set>

#include "models/kernel_program.h"

namespace jostle {

FirstDisturbance::FirstDisturbance(const Study& study, const Model& model,
                                   const Selection& selection, const Graph& graph)
    : end_(graph.nodes.size()) {
  const CutFinder finder(graph);
  for (int32_t tensor = 0; tensor < std::ssize(model.tensors); ++tensor) {
    for (const Link& link : selection.tensors[tensor].chain) {
      const Target& target = study.perturbations[link.perturbation].targets[link.target];
      visits_.push_back({finder.first_reader(tensor), link,
                         draw_key(link.perturbation, target.name()), target.size, target.native});
      node_by_visit_[visit_number(link.perturbation, link.target)] = visits_.back().node;
    }
  }
  std::ranges::stable_sort(visits_, {}, &Visit::node);
  for (size_t node = 0; node < end_; ++node) {
    if (!graph.nodes[node].is({kTapOperator})) continue;
    for (const Link& link :
         selection.tap_treatments[graph.nodes[node].constant("tap").toInt()].chain) {
      tap_visits_.push_back({node, link});
    }
  }
  for (uint32_t point = 0; point < study.points.size(); ++point) {
    certain_.push_back(certain_at(study, point));
    expect(study, point);
  }
}

size_t FirstDisturbance::certain_at(const Study& study, uint32_t point) const {
  // The kept run is point 0's baseline. A limit can change that only if it is not the clean run.
  const SweepPoint& here = study.points[point];
  const Protection& protection = study.protections[here.protection];
  const bool limits = protection.clips_weights || protection.limits_activations;
  if (here.baseline != study.points[0].baseline || protection.calibration ||
      (limits && here.baseline != 0))
    return 0;

  size_t first = end_;
  for (const Visit& visit : visits_) {
    const Stage& stage = study.stage(point, visit.link.perturbation);
    if (stage.disturbs(visit.link.target) && !stage.is_sparse())
      first = std::min(first, visit.node);
  }
  for (const Visit& visit : tap_visits_) {
    // A tap that only stores its values must run all the same, to count those that it changes.
    if (here.baseline != 0 ||
        study.stage(point, visit.link.perturbation).disturbs(visit.link.target)) {
      first = std::min(first, visit.node);
    }
  }
  return first;
}

void FirstDisturbance::expect(const Study& study, uint32_t point) {
  std::map<size_t, double> sizes{{certain_[point], 0}};
  double total = 0;
  for (const Visit& visit : visits_) {
    if (visit.node >= certain_[point] ||
        !study.stage(point, visit.link.perturbation).disturbs(visit.link.target))
      continue;
    sizes[visit.node] += visit.size;
    total += visit.size;
  }
  // How often a sparse fault falls nowhere is not known, but keeping that cut costs little.
  for (const auto& [node, size] : sizes) {
    expected_[node] += study.points[point].trials *
                       (node == certain_[point] ? (total == 0 ? 1 : 0.1) : size / total);
  }
}

size_t FirstDisturbance::node_in(const Study& study, uint32_t point, uint32_t trial,
                                 uint64_t seed_key, Items<Hit> hits) const {
  size_t first = certain_[point];
  for (const Hit& hit : std::span(hits.first, hits.count)) {
    const auto found = node_by_visit_.find(hit.visit);
    if (found != node_by_visit_.end()) first = std::min(first, found->second);
  }
  for (const Visit& visit : visits_) {
    if (visit.node >= first) break;
    const Stage& stage = study.stage(point, visit.link.perturbation);
    if (!stage.is_random() || stage.most_hits() != 0 || !stage.disturbs(visit.link.target))
      continue;
    const Scene scene{{visit.key ^ seed_key, trial, 0},
                      visit_number(visit.link.perturbation, visit.link.target),
                      visit.native};
    for (uint32_t tile = 0; tile < visit.size; tile += kTileElements) {
      if (stage.touches(scene, tile)) return visit.node;
    }
  }
  return first;
}

CutChoice choose_cuts(const Graph& graph, const std::map<size_t, double>& expected,
                      uint64_t most_bytes) {
  // Each is a graph that every stream may have to record.
  constexpr size_t kMostCuts = 32;
  const CutFinder finder(graph);
  std::map<size_t, Cut> candidates;
  for (const auto& [node, trials] : expected) {
    Cut cut = finder.cut_before(node);
    if (std::count(finder.data_nodes().begin(),
                   finder.data_nodes().begin() + static_cast<ptrdiff_t>(cut.node), true) != 0) {
      candidates[cut.node] = std::move(cut);
    }
  }

  CutChoice choice;
  std::set<size_t> chosen{0};
  std::set<ValueId> kept;
  const auto bytes_with = [&](const Cut& cut) {
    uint64_t bytes = choice.bytes;
    for (const ValueId value : cut.kept)
      bytes += kept.contains(value) ? 0 : graph.values[value].bytes();
    return bytes;
  };
  const auto nodes_saved = [&](const auto& candidate) {
    const auto after = chosen.upper_bound(candidate.first);
    double trials = 0;
    for (auto start = expected.lower_bound(candidate.first);
         start != expected.end() && (after == chosen.end() || start->first < *after); ++start) {
      trials += start->second;
    }
    return trials * static_cast<double>(candidate.first - *std::prev(after));
  };
  while (!candidates.empty() && choice.cuts.size() < kMostCuts) {
    const Cut best = std::move(
        candidates.extract(std::ranges::max_element(candidates, {}, nodes_saved)).mapped());
    if (bytes_with(best) > most_bytes) continue;
    choice.bytes = bytes_with(best);
    kept.insert(best.kept.begin(), best.kept.end());
    chosen.insert(best.node);
    choice.cuts.push_back(best);
  }
  std::ranges::sort(choice.cuts, {}, &Cut::node);
  return choice;
}

KeptValue::KeptValue(const c10::IValue& value) : value_(value) {
  if (!value.isTensor() || !value.toTensor().defined() || value.toTensor().numel() == 0) return;
  constexpr int64_t kAlignment = 256;
  const at::Tensor& tensor = value.toTensor();
  const int64_t lead = tensor.storage_offset() % kAlignment;
  int64_t length = lead + 1;
  for (int64_t axis = 0; axis < tensor.dim(); ++axis)
    length += (tensor.size(axis) - 1) * tensor.stride(axis);
  span_ = tensor.as_strided({length}, {1}, tensor.storage_offset() - lead).clone();
  value_ = span_.as_strided(tensor.sizes(), tensor.strides(), lead);
}

void KeptValue::overwrite_with(const KeptValue& other) {
  if (span_.defined() && other.span_.sizes() == span_.sizes() &&
      other.value_.toTensor().sizes() == value_.toTensor().sizes()) {
    span_.copy_(other.span_);
  } else {
    *this = KeptValue(other.value_);
  }
}

}  // namespace jostle
