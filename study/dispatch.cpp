#include "study/dispatch.h"

#include <algorithm>

#include "perturbations/portable.h"

namespace jostle {

size_t Dispatch::add_hand(size_t team) {
  hands_.push_back({team});
  return hands_.size() - 1;
}

std::optional<TrialSpan> Dispatch::assign(size_t number) {
  Hand& hand = hands_[number];
  hand.began = Clock::now();
  // Spans shrink towards the end, so that all evaluators finish together.
  const uint64_t wanted =
      std::min<uint64_t>(hand.next_span, schedule_.untaken() / hands_.size() + 1);
  hand.span = schedule_.take(static_cast<uint32_t>(ceil_div(wanted, group_) * group_));
  if (hand.span) {
    held_[{hand.span->point, hand.span->first}] = {*hand.span, hand.began, {hand.team}};
    return hand.span;
  }
  constexpr std::chrono::milliseconds kPatience(200);
  for (auto& [key, held] : held_) {
    if (hand.began - held.since < kPatience || std::ranges::count(held.teams, hand.team) != 0)
      continue;
    held.teams.push_back(hand.team);
    return hand.span = held.span;
  }
  return std::nullopt;
}

bool Dispatch::complete(size_t number) {
  // Long enough to hide a round trip, short enough to stop quickly and lose little to a kill.
  constexpr double kSpanSeconds = 0.05;
  constexpr double kFastestGrowth = 8;
  Hand& hand = hands_[number];
  const auto span = std::exchange(hand.span, std::nullopt);
  if (!span) return false;
  const double seconds = std::chrono::duration<double>(Clock::now() - hand.began).count();
  hand.next_span = static_cast<uint32_t>(std::clamp<double>(
      span->count * std::min(kSpanSeconds / seconds, kFastestGrowth), 1, longest_));
  return held_.erase({span->point, span->first}) != 0;
}

void Dispatch::lose(size_t number) {
  Hand& hand = hands_[number];
  hand.lost = true;
  const auto span = std::exchange(hand.span, std::nullopt);
  const auto held = span ? held_.find({span->point, span->first}) : held_.end();
  if (held == held_.end()) return;
  std::erase(held->second.teams, hand.team);
  if (!held->second.teams.empty()) return;
  schedule_.give_back(*span);
  held_.erase(held);
}

}  // namespace jostle
