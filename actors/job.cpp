#include "actors/job.h"

#include <caf/typed_event_based_actor.hpp>
#include <chrono>

#include "actors/output_queue.h"
#include "actors/recorder.h"
#include "actors/rig.h"
#include "data/bundle.h"
#include "results/agenda.h"
#include "study/dispatch.h"
#include "support/log.h"

namespace jostle {

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return std::chrono::duration<double>(Clock::now() - start).count();
}

// An evaluator, as the job sees it: one of its own, or one of a worker's.
struct Hand {
  std::string device;  // its name in the store
  std::string place;
  Evaluator evaluator;
  caf::actor worker;
  RemoteSpan address;
};

class JobActor final : public Job::base {
 public:
  JobActor(caf::actor_config& config, Keeper keeper, JobOrder order, caf::actor listener)
      : Job::base(config),
        keeper_(std::move(keeper)),
        order_(std::move(order)),
        listener_(std::move(listener)) {}

  behavior_type make_behavior() override {
    set_down_handler(
        [this](const caf::down_msg& down) { attempt([&] { drop_worker(down.source); }); });
    return {
        [this](StartJob) {
          auto promise = outcome_ = make_response_promise<JobOutcome>();
          attempt([&] { set_up(); });
          return promise;
        },
        [this](AddWorker& offer) { attempt([&] { offers_.push_back(std::move(offer)); }); },
        [this](JobTick) {
          ticking_ = false;
          attempt([&] { enlist_workers(); });
        },
        [this](ReadAtom, const std::string& hash, uint64_t offset) {
          return guarded(
              [&] { return std::string(part_of(*bundle_.value().files.at(hash), offset)); });
        },
    };
  }

 private:
  const Recorder& recorder() const { return **recorder_; }

  template <class Step>
  void attempt(Step step) {
    if (!outcome_.pending()) return;
    try {
      step();
    } catch (...) {
      if (!failure_) failure_ = current_exception_as_error();
    }
    carry_on();
  }

  // Nothing is written until the clean run has shown that the model and data work together.
  void set_up() {
    if (order_.shard.count > 1 && order_.study.goals.is_adaptive()) {
      refuse(order_.study.source,
             ": [stop] and [search] need all trials in one place, so they cannot be sharded. Use "
             "workers.");
    }
    recorder_ = std::make_unique<Owned<Recorder>>(spawn_recorder(system(), order_.folder));
    const auto [stored, known_devices, spans] = ask<FolderContents>(recorder(), OpenFolder{});
    spans_ = spans;
    const auto model = ask<ModelHandle>(keeper_, LoadModel{order_.study.model});
    const Samples samples = load_samples(keeper_, order_.study, *model);
    const Study study = bind_study(order_.study, *model, &samples).study;
    rig_ = Rig::find(keeper_, study, model, samples, stored, order_.folder);
    record_ = rig_->experiment().record(study);
    record_.shard = order_.shard;
    goals_of(record_, study.source);
    if (stored) require_same_run(*stored, record_, order_.folder);
    if (stored && stored->shard != record_.shard)
      refuse(order_.folder.string(), " holds shard ", stored->shard.index, "/", stored->shard.count,
             ". Use another folder.");

    const DeviceRecord& first_device = known_devices.empty()
                                           ? rig_->crews(keeper_, order_.stop).front().device()
                                           : known_devices.front();
    schedule_ = std::make_shared<Schedule>(agenda_of(record_, first_device.clean(), order_.shard));
    if (stored) {
      ask<caf::ok_atom>(recorder(), CatchUp{schedule_});
      log("Resuming: ", count_text(schedule_->done()), " of ", counted(schedule_->total(), "trial"),
          " stored");
    }
    done_before_ = schedule_->done();
    dispatch_.emplace(*schedule_, record_.plan.lockstep, rig_->experiment().longest_span());
    const std::list<Crew> none;
    const auto& crews =
        schedule_->finished() && !known_devices.empty() ? none : rig_->crews(keeper_, order_.stop);
    BeginRun beginning{record_};
    for (const Crew& crew : crews) {
      beginning.devices.push_back(crew.device());
      for (const auto& evaluator : crew.evaluators())
        add_hand({crew.device().name, crew.place(), *evaluator});
      ++teams_;
    }
    // The first trials run while the store is made, which is much of a short job's time.
    tell_recorder(std::move(beginning), [this] { begun_ = true; });
    trials_began_ = Clock::now();
  }

  void add_hand(Hand hand) {
    dispatch_->add_hand(teams_);
    hands_.push_back(std::move(hand));
  }

  // Hands out work to whoever is idle, or ends the job once all that came back is stored.
  void carry_on() {
    const bool stopping = failure_ || *order_.stop;
    if (stopping || schedule_->finished()) {
      // A stopped job keeps what its own evaluators have finished.
      if (unstored_ == 0 && (!stopping || local_spans_ == 0)) finish();
      return;
    }
    // A slow disk or subscriber holds the trials back rather than filling memory.
    const bool held_back = order_.outputs && order_.outputs->is_full();
    for (size_t hand = 0; hand < hands_.size() && !held_back && unstored_ < 2 * hands_.size();
         ++hand) {
      if (const auto span = dispatch_->is_idle(hand) ? dispatch_->assign(hand) : std::nullopt)
        send_span(hand, *span);
    }
    if ((held_back || teams_ > 1 || !offers_.empty()) && !std::exchange(ticking_, true)) {
      delayed_anon_send(Job(this), std::chrono::milliseconds(held_back ? 2 : 100), JobTick{});
    }
  }

  void send_span(size_t hand, const TrialSpan& span) {
    if (const caf::actor worker = hands_[hand].worker) {
      hands_[hand].address.span = span;
      ask_worker(worker, TrialsAtom::value, packed(hands_[hand].address),
                 [this, hand, span](const std::string& reply) {
                   auto rows = unpacked<Rows>(reply);
                   if (rows.size() != span.count) fail("it stopped part-way");
                   store(hand, {std::move(rows)});
                 });
      return;
    }
    ++local_spans_;
    request(hands_[hand].evaluator, caf::infinite,
            RunTrials{span, order_.study.seed_key(), order_.stop})
        .then(
            [this, hand](SpanResult& result) {
              --local_spans_;
              attempt([&] { store(hand, std::move(result)); });
            },
            [this](caf::error& error) {
              --local_spans_;
              attempt([&] {
                rig_->mark_broken();
                rethrow(error);
              });
            });
  }

  // A worker's failure costs only its help.
  template <class Atom>
  void ask_worker(const caf::actor& worker, Atom subject, std::string body,
                  const std::function<void(const std::string&)>& use_reply) {
    const auto settle = [this, worker](const std::function<void()>& step) {
      attempt([&] {
        try {
          step();
        } catch (const std::exception& error) {
          log("A worker left the job: ", first_line(error.what()));
          drop_worker(worker.address());
        }
      });
    };
    request(worker, caf::infinite, subject, caf::actor_cast<caf::actor>(this), std::move(body))
        .then([=](const std::string& reply) { settle([&] { use_reply(reply); }); },
              [=](const caf::error& error) { settle([&] { rethrow(error); }); });
  }

  void enlist_workers() {
    for (const auto& [worker, name] : std::exchange(offers_, {})) {
      if (!bundle_)
        bundle_ = Bundle::of(order_.study, [&] { return rig_->experiment().samples; }, "");
      Enlistment enlistment{
          to_json(record_), bundle_->document, {}, order_.study.images.has_value()};
      for (const auto& [hash, file] : bundle_->files) enlistment.files.push_back(hash);
      monitor(worker);
      ask_worker(
          worker, EnlistAtom::value, packed(enlistment),
          [this, worker, name](const std::string& reply) {
            const auto teams = unpacked<std::vector<Team>>(reply);
            for (size_t team = 0; team < teams.size(); ++team, ++teams_) {
              const DeviceRecord& device = teams[team].device;
              ask<caf::ok_atom>(recorder(), device);
              for (size_t i = 0; i < teams[team].evaluators; ++i)
                add_hand({device.name, name + " " + teams[team].place, {}, worker, {team, i}});
            }
          });
    }
  }

  void drop_worker(const caf::actor_addr& worker) {
    for (size_t hand = 0; hand < hands_.size(); ++hand) {
      if (hands_[hand].worker && hands_[hand].worker.address() == worker) dispatch_->lose(hand);
    }
  }

  void store(size_t hand, SpanResult result) {
    if (!dispatch_->complete(hand) || result.rows.empty()) return;
    for (const TrialRow& row : result.rows) schedule_->record(row);
    seconds_to_last_row_ = seconds_since(trials_began_);
    for (size_t i = 0; i < result.outputs.size(); ++i)
      order_.outputs->add(concat(result.rows[i].point, ".", result.rows[i].trial),
                          result.outputs[i]);
    tell_recorder(AddRows{std::move(result.rows), hands_[hand].device, hands_[hand].place}, [this] {
      ++spans_;
      report_progress();
    });
  }

  template <class Message, class Then>
  void tell_recorder(Message message, Then then) {
    ++unstored_;
    request(recorder(), caf::infinite, std::move(message))
        .then(
            [this, then](caf::ok_atom) {
              --unstored_;
              attempt(then);
            },
            [this](caf::error& error) {
              --unstored_;
              attempt([&] { rethrow(error); });
            });
  }

  void report_progress() {
    constexpr double kSecondsBetweenReports = 0.1;
    const bool first = !first_result_;
    if (first) first_result_ = std::chrono::system_clock::now();
    if (!first && !schedule_->finished() && seconds_since(last_report_) < kSecondsBetweenReports)
      return;
    last_report_ = Clock::now();
    caf::anon_send(listener_, progress());
  }

  Progress progress() const {
    const auto done = static_cast<double>(schedule_->done() - done_before_);
    return {schedule_->done(), schedule_->total(), done == 0 ? 0 : done / seconds_to_last_row_,
            order_.id, spans_};
  }

  Json describe_run() const {
    Json run{{"complete", !failure_ && schedule_->finished()},
             {"trials", schedule_->done() - done_before_},
             {"trials_per_second", progress().trials_per_second}};
    if (first_result_)
      run["first_result_at"] =
          std::chrono::duration<double>(first_result_->time_since_epoch()).count();
    for (const Allotment& allotment : rig_->experiment().allotments) {
      run["devices"].push_back({{"device", allotment.device.str()},
                                {"streams", allotment.streams},
                                {"resident", allotment.data_resident},
                                {"planned_bytes", allotment.bytes}});
    }
    return run;
  }

  void finish() {
    *order_.stop = true;  // for any evaluator whose span another has done
    JobOutcome outcome;
    try {
      if (begun_)
        outcome = {schedule_->finished(), progress(),
                   ask<Summary>(recorder(), CloseFolder{describe_run()}).json};
    } catch (...) {
      if (!failure_) failure_ = current_exception_as_error();
    }
    hands_.clear();
    rig_.reset();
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

  RigHandle rig_;
  RunRecord record_;
  std::shared_ptr<Schedule> schedule_;
  std::optional<Dispatch> dispatch_;
  std::unique_ptr<Owned<Recorder>> recorder_;
  std::vector<Hand> hands_;  // follow the dispatch's
  size_t teams_ = 0;
  std::vector<AddWorker> offers_;
  std::optional<Bundle> bundle_;

  bool begun_ = false;
  bool ticking_ = false;
  caf::error failure_;
  size_t local_spans_ = 0;  // that its own evaluators are running
  size_t unstored_ = 0;     // messages on their way to the recorder
  uint64_t spans_ = 0;      // in the store
  uint64_t done_before_ = 0;
  Clock::time_point trials_began_;
  double seconds_to_last_row_ = 0;
  Clock::time_point last_report_;
  std::optional<std::chrono::system_clock::time_point> first_result_;
};

}  // namespace

Job spawn_job(const Keeper& keeper, JobOrder order, caf::actor listener) {
  return keeper.home_system().spawn<JobActor, caf::detached>(keeper, std::move(order),
                                                             std::move(listener));
}

}  // namespace jostle
