#include "service/lineup.h"

#include <algorithm>

namespace jostle {

namespace {

// Pausing costs a little, so a job keeps its place at least this long.
constexpr std::chrono::seconds kTurn(1);

}  // namespace

void Lineup::offer_freed_memory() {
  for (auto& [job, standing] : jobs_) standing.not_before = {};
}

void Lineup::remove(uint64_t job) {
  jobs_.erase(job);
  offer_freed_memory();
}

bool Lineup::has_suspects() const {
  return std::ranges::any_of(jobs_, [](const auto& entry) { return entry.second.suspect; });
}

std::vector<uint64_t> Lineup::start_some() {
  const bool alone = has_suspects();
  const auto now = Clock::now();
  auto running = static_cast<size_t>(std::ranges::count_if(
      jobs_, [](const auto& entry) { return entry.second.started.has_value(); }));
  std::vector<std::pair<Clock::duration, uint64_t>> waiting;
  // Memory that comes free is for the neediest job, not for the one that was paused to free it.
  auto needy_had = Clock::duration::max();
  for (const auto& [job, standing] : jobs_) {
    if (standing.lacks_memory) needy_had = std::min(needy_had, standing.had);
    if (!standing.started && standing.not_before <= now && standing.suspect == alone)
      waiting.emplace_back(standing.had, job);
  }
  std::ranges::sort(waiting);
  std::vector<uint64_t> started;
  for (const auto& [had, job] : waiting) {
    if (running++ >= (alone ? 1 : places_) || had > needy_had) break;
    jobs_[job].started = now;
    started.push_back(job);
  }
  return started;
}

std::optional<uint64_t> Lineup::choose_one_to_pause() {
  const auto now = Clock::now();
  std::optional<Clock::duration> least_had;
  for (const auto& [job, standing] : jobs_) {
    if (standing.pausing) return std::nullopt;
    if (!standing.started) least_had = std::min(least_had.value_or(standing.had), standing.had);
  }
  const bool alone = has_suspects();
  const auto must_yield = [&](const Standing& standing) {
    // A job that has just been cleared is in the way of the next suspect.
    if (alone) return standing.started && !standing.suspect;
    return least_had && standing.first_progress && now - *standing.first_progress >= kTurn &&
           standing.had_by(now) >= 2 * *least_had + kTurn;
  };
  std::optional<uint64_t> chosen;
  for (const auto& [job, standing] : jobs_) {
    if (!must_yield(standing)) continue;
    if (!chosen || standing.had_by(now) > jobs_[*chosen].had_by(now)) chosen = job;
  }
  if (chosen) jobs_[*chosen].pausing = true;
  return chosen;
}

bool Lineup::note_progress(uint64_t job) {
  // It resumed at the trials that were running when the GPU failed, so by now it is past them.
  constexpr std::chrono::seconds kProbation(3);
  Standing& standing = jobs_.at(job);
  standing.lacks_memory = false;
  if (!standing.first_progress) standing.first_progress = Clock::now();
  return Clock::now() - *standing.first_progress > kProbation &&
         std::exchange(standing.suspect, false);
}

void Lineup::put_back(uint64_t job, bool lacked_memory) {
  Standing& standing = jobs_.at(job);
  const auto now = Clock::now();
  if (!lacked_memory) offer_freed_memory();
  standing = {.had = lacked_memory ? standing.had : standing.had_by(now),
              .not_before = lacked_memory ? now + kTurn : now,
              .lacks_memory = lacked_memory,
              .suspect = standing.suspect};
}

}  // namespace jostle
