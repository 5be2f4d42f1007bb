#include "actors/feeder.h"

#include <caf/stateful_actor.hpp>
#include <caf/typed_event_based_actor.hpp>

#include "actors/requests.h"
#include "data/carousel.h"
#include "kernels/memory.h"

namespace jostle {
namespace {

// It is state, not members, because CAF destroys state on the thread that the stream belongs to.
struct FeederState {
  ExperimentHandle experiment;
  at::Device device = at::kCPU;
  std::unique_ptr<Stream> stream;
  std::optional<BatchLoader> loader;
  std::vector<at::Tensor> resident;
  Carousel carousel;
  std::array<StreamedBatch, Carousel::kSlots> slots;
  std::multimap<uint64_t, caf::typed_response_promise<StreamedBatch>> waiting;  // by ticket
  caf::error failure;

  const BatchLayout& layout() const { return experiment->workload.layout; }

  std::shared_ptr<Event> load(int64_t batch, at::Tensor& into) {
    constexpr int kCopyingThreads = 4;
    if (!stream) {
      stream = backend_of(device).open_stream(device, {std::min(cpu_cores(), kCopyingThreads)});
    }
    if (!loader) loader.emplace(layout(), device, *stream);
    if (!into.defined()) into = empty_bytes(layout().bytes(), device);
    return loader->load(batch, into);
  }

  AllBatches load_all() {
    if (resident.empty()) {
      std::vector<at::Tensor> batches(layout().batches());
      for (int64_t batch = 0; batch < layout().batches(); ++batch) load(batch, batches[batch]);
      stream->finish();
      loader.reset();
      resident = std::move(batches);
    }
    return {resident};
  }

  void load_ahead() {
    if (failure || !carousel.can_load()) return;
    const uint64_t ticket = carousel.take_ticket_to_load();
    StreamedBatch& slot = slots[ticket % Carousel::kSlots];
    try {
      slot.ready = load(static_cast<int64_t>(ticket % layout().batches()), slot.bytes);
    } catch (...) {
      failure = current_exception_as_error();
    }
  }

  void serve() {
    while (!waiting.empty() && (failure || carousel.is_loaded(waiting.begin()->first))) {
      auto entry = waiting.extract(waiting.begin());
      if (failure) {
        entry.mapped().deliver(failure);
      } else {
        entry.mapped().deliver(slots[entry.key() % Carousel::kSlots]);
      }
    }
  }
};

Feeder::behavior_type feeder(Feeder::stateful_pointer<FeederState> self,
                             ExperimentHandle experiment, at::Device device) {
  FeederState& state = self->state;
  state.experiment = std::move(experiment);
  state.device = device;
  // One load at a time, by message, so that riders are answered in between.
  const auto carry_on = [self] {
    self->state.serve();
    if (!self->state.failure && self->state.carousel.can_load())
      self->send(Feeder(self), LoadAhead{});
  };
  return {
      [&state](LoadAll) { return guarded([&] { return state.load_all(); }); },
      [&state](Board) { return state.carousel.board(); },
      [self, &state, carry_on](const TakeBatch& request) {
        if (!request.first) state.carousel.pass(request.ticket - 1, /*leaving=*/false);
        auto promise = self->make_response_promise<StreamedBatch>();
        state.waiting.emplace(request.ticket, promise);
        carry_on();
        return promise;
      },
      [&state, carry_on](const Alight& rider) {
        state.carousel.pass(rider.ticket, /*leaving=*/true);
        carry_on();
      },
      [&state, carry_on](LoadAhead) {
        state.load_ahead();
        carry_on();
      },
  };
}

class StreamedBatches final : public BatchSource {
 public:
  StreamedBatches(Feeder feeder, int64_t batches) : feeder_(std::move(feeder)), batches_(batches) {}
  ~StreamedBatches() override { end(); }

  uint32_t begin() override {
    ticket_ = ask<uint64_t>(feeder_, Board{});
    riding_ = first_ = true;
    return static_cast<uint32_t>(ticket_ % batches_);
  }

  at::Tensor next() override {
    if (!first_) ++ticket_;
    const auto batch =
        ask<StreamedBatch>(feeder_, TakeBatch{ticket_, std::exchange(first_, false)});
    batch.ready->hold_current_stream();
    return batch.bytes;
  }

  void end() override {
    if (std::exchange(riding_, false)) caf::anon_send(feeder_, Alight{ticket_});
  }

 private:
  Feeder feeder_;
  uint64_t batches_;
  uint64_t ticket_ = 0;
  bool riding_ = false;
  bool first_ = false;
};

}  // namespace

Feeder spawn_feeder(caf::actor_system& system, const ExperimentHandle& experiment,
                    at::Device device) {
  return system.spawn<caf::detached>(feeder, experiment, device);
}

std::unique_ptr<BatchSource> connect(const Feeder& feeder, const Experiment& experiment,
                                     const Allotment& allotment) {
  if (allotment.data_resident) {
    return std::make_unique<ResidentBatches>(ask<AllBatches>(feeder, LoadAll{}).batches);
  }
  return std::make_unique<StreamedBatches>(feeder, experiment.workload.layout.batches());
}

}  // namespace jostle
