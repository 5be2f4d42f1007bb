#include "actors/output_queue.h"

#include "support/errors.h"

namespace jostle {

namespace {

// So that tiny outputs fill it too.
uint64_t footprint_in_queue(const at::Tensor& output) { return output.nbytes() + 1024; }

}  // namespace

void OutputQueue::add(std::string name, at::Tensor output) {
  const std::scoped_lock lock(mutex_);
  if (abandoned_) return;
  if (held_.empty()) attended_ = Clock::now();
  bytes_ += footprint_in_queue(output);
  held_.emplace_back(std::move(name), std::move(output));
  changed_.notify_all();
}

void OutputQueue::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

void OutputQueue::abandon_if_neglected() {
  if (held_.empty() || Clock::now() - attended_ < patience_) return;
  abandoned_ = true;
  held_.clear();
  bytes_ = 0;
}

bool OutputQueue::is_full() {
  const std::scoped_lock lock(mutex_);
  abandon_if_neglected();
  return bytes_ >= kCapacity;
}

bool OutputQueue::is_spent() {
  const std::scoped_lock lock(mutex_);
  abandon_if_neglected();
  return held_.empty() && (closed_ || abandoned_);
}

OutputQueue::Taken OutputQueue::take(uint64_t cursor) {
  std::unique_lock lock(mutex_);
  if (abandoned_)
    refuse_as(Refusal::kConflict,
              "the outputs were dropped, because no one took them in time. Scores are kept.");
  if (cursor < first_ || cursor > first_ + held_.size())
    refuse_as(Refusal::kConflict, "the outputs on offer begin at cursor ", first_, ".");
  attended_ = Clock::now();
  for (; first_ < cursor; ++first_, held_.pop_front())
    bytes_ -= footprint_in_queue(held_.front().second);
  changed_.wait_for(lock, std::chrono::seconds(1), [&] { return !held_.empty() || closed_; });
  Taken taken{{}, first_, closed_ && held_.empty()};
  for (uint64_t bytes = 0; taken.outputs.size() < held_.size() && bytes < kCapacity / 4;
       ++taken.cursor) {
    bytes += footprint_in_queue(taken.outputs.emplace_back(held_[taken.outputs.size()]).second);
  }
  return taken;
}

}  // namespace jostle
