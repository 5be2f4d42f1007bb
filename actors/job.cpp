#include "actors/job.h"

#include <caf/typed_event_based_actor.hpp>
#include <list>

#include "actors/crew.h"
#include "actors/recorder.h"
#include "results/agenda.h"
#include "support/errors.h"
#include "support/log.h"

namespace jostle {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// An evaluator, as the job sees it.
struct Hand {
  Evaluator evaluator;
  size_t device;           // in the store
  uint32_t next_span = 1;  // how many trials to give it
  bool busy = false;
};

class JobActor final : public Job::base {
 public:
  JobActor(caf::actor_config& config, Keeper keeper, JobOrder order, caf::actor listener)
      : Job::base(config),
        keeper_(std::move(keeper)),
        order_(std::move(order)),
        listener_(std::move(listener)) {}

  behavior_type make_behavior() override {
    return {[this](StartJob) {
      outcome_ = make_response_promise<JobOutcome>();
      auto promise = outcome_;
      try {
        set_up();
      } catch (...) {
        failure_ = current_exception_as_error();
      }
      carry_on();
      return promise;
    }};
  }

 private:
  const Recorder& recorder() const { return **recorder_; }

  // Nothing is written until the clean run has shown that the model and data work together.
  void set_up() {
    recorder_ = std::make_unique<Owned<Recorder>>(spawn_recorder(system(), order_.folder));
    const auto [stored, known_devices] = ask<FolderContents>(recorder(), OpenFolder{});
    auto model = ask<ModelHandle>(keeper_, LoadModel{order_.study.model});
    Samples samples = load_samples(order_.study, *model);
    experiment_ = std::make_shared<const Experiment>(plan_experiment(
        order_.study, std::move(model), std::move(samples), stored, order_.folder.string()));
    const RunRecord record = experiment_->record();
    const auto assemble_crews = [&] {
      for (const Allotment& allotment : experiment_->allotments)
        crews_.emplace_back(keeper_, experiment_, allotment, order_.stop);
    };
    if (known_devices.empty()) assemble_crews();
    const DeviceRecord& first_device =
        known_devices.empty() ? crews_.front().device() : known_devices.front();
    schedule_ = std::make_shared<Schedule>(agenda_of(record, first_device.clean()));
    ask<caf::ok_atom>(recorder(), CatchUp{schedule_});
    done_before_ = schedule_->done();
    if (stored)
      log("Resuming: ", count_text(done_before_), " of ", counted(schedule_->total(), "trial"),
          " stored");
    if (crews_.empty() && !schedule_->finished()) assemble_crews();

    ask<caf::ok_atom>(recorder(), BeginRun{record});
    begun_ = true;
    for (const Crew& crew : crews_) {
      const auto device = ask<size_t>(recorder(), crew.device());
      for (const auto& evaluator : crew.evaluators()) hands_.push_back({*evaluator, device});
    }
    trials_began_ = Clock::now();
  }

  // Hands out work to whoever is idle, or ends the job when all are and nothing is left to give.
  void carry_on() {
    for (Hand& hand : hands_) {
      // A slow disk holds the trials back rather than filling memory.
      if (!hand.busy && !failure_ && !*order_.stop && unstored_ < 2 * hands_.size()) assign(hand);
    }
    if (unstored_ == 0 && std::ranges::none_of(hands_, &Hand::busy)) finish();
  }

  void assign(Hand& hand) {
    // Spans shrink towards the end, so that all evaluators finish together.
    const uint64_t group = experiment_->workload.plan.lockstep;
    const uint64_t fair_share = schedule_->untaken() / hands_.size() + 1;
    const auto span = schedule_->take(static_cast<uint32_t>(
        (std::min<uint64_t>(hand.next_span, fair_share) + group - 1) / group * group));
    if (!span) return;
    hand.busy = true;
    request(hand.evaluator, caf::infinite,
            RunTrials{*span, experiment_->study.seed_key(), order_.stop})
        .then(
            [this, &hand, began = Clock::now()](Rows& rows) {
              hand.busy = false;
              hand.next_span = span_after(rows.size(), seconds_since(began));
              store(std::move(rows), hand.device);
              carry_on();
            },
            [this, &hand](caf::error& error) {
              hand.busy = false;
              give_up(std::move(error));
            });
  }

  // Long enough to hide a round trip, short enough to stop quickly and lose little to a kill.
  uint32_t span_after(size_t trials, double seconds) const {
    constexpr double kSpanSeconds = 0.05;
    constexpr double kFastestGrowth = 8;
    const double wanted =
        static_cast<double>(trials) * std::min(kSpanSeconds / seconds, kFastestGrowth);
    return static_cast<uint32_t>(std::clamp<double>(wanted, 1, experiment_->workload.ledger.rows));
  }

  void store(Rows rows, size_t device) {
    for (const TrialRow& row : rows) schedule_->record(row);
    ++unstored_;
    request(recorder(), caf::infinite, AddRows{std::move(rows), device})
        .then(
            [this](caf::ok_atom) {
              --unstored_;
              report_progress();
              carry_on();
            },
            [this](caf::error& error) {
              --unstored_;
              give_up(std::move(error));
            });
  }

  void report_progress() {
    constexpr double kSecondsBetweenReports = 0.1;
    const bool first = !first_result_;
    if (first) first_result_ = std::chrono::system_clock::now();
    if (!first && !schedule_->finished() && seconds_since(last_report_) < kSecondsBetweenReports)
      return;
    last_report_ = Clock::now();
    caf::anon_send(listener_, Progress{schedule_->done(), schedule_->total(), rate()});
  }

  double rate() const {
    return static_cast<double>(schedule_->done() - done_before_) / seconds_since(trials_began_);
  }

  void give_up(caf::error error) {
    if (!failure_) failure_ = std::move(error);
    carry_on();
  }

  Json describe_run() const {
    Json run{{"complete", !failure_ && schedule_->finished()},
             {"trials", schedule_->done() - done_before_},
             {"trials_per_second", rate()}};
    if (first_result_) {
      run["first_result_at"] =
          std::chrono::duration<double>(first_result_->time_since_epoch()).count();
    }
    for (const Allotment& allotment : experiment_->allotments) {
      run["devices"].push_back({{"device", allotment.device.str()},
                                {"streams", allotment.streams},
                                {"resident", allotment.data_resident},
                                {"planned_bytes", allotment.bytes}});
    }
    return run;
  }

  void finish() {
    JobOutcome outcome;
    try {
      if (begun_) {
        outcome = {schedule_->finished(),
                   ask<Summary>(recorder(), CloseFolder{describe_run()}).json};
      }
    } catch (...) {
      if (!failure_) failure_ = current_exception_as_error();
    }
    hands_.clear();
    crews_.clear();
    recorder_.reset();
    if (failure_) {
      outcome_.deliver(failure_);
    } else {
      outcome_.deliver(std::move(outcome));
    }
    quit();
  }

  Keeper keeper_;
  JobOrder order_;
  caf::actor listener_;
  caf::typed_response_promise<JobOutcome> outcome_;

  ExperimentHandle experiment_;
  std::shared_ptr<Schedule> schedule_;
  std::unique_ptr<Owned<Recorder>> recorder_;
  std::list<Crew> crews_;
  std::vector<Hand> hands_;

  bool begun_ = false;
  caf::error failure_;
  size_t unstored_ = 0;  // spans on their way to the recorder
  uint64_t done_before_ = 0;
  Clock::time_point trials_began_;
  Clock::time_point last_report_;
  std::optional<std::chrono::system_clock::time_point> first_result_;
};

}  // namespace

Job spawn_job(const Keeper& keeper, JobOrder order, caf::actor listener) {
  return keeper.home_system().spawn<JobActor, caf::detached>(keeper, std::move(order),
                                                             std::move(listener));
}

}  // namespace jostle
