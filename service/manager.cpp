#include "service/manager.h"

#include <caf/typed_event_based_actor.hpp>

#include "service/answers.h"
#include "service/chores.h"
#include "service/lineup.h"
#include "support/log.h"

namespace jostle {

namespace {

constexpr size_t kLongestQueue = 4096;
constexpr size_t kMostChores = 256;
constexpr size_t kMostWatchers = 1024;
constexpr size_t kMostOutputQueues = 16;

// A job that has not ended.
struct LiveJob {
  Job actor;  // while it runs
  StopFlag stop;
  bool asked_to_stop = false;
  std::vector<caf::typed_response_promise<api::JobStatus>> cancellers;
  uint64_t spans = 0;
};

struct Watcher {
  api::Watch request;
  caf::typed_response_promise<api::Update> promise;
  Lineup::Clock::time_point deadline;
};

class ManagerActor final : public Manager::base {
 public:
  ManagerActor(caf::actor_config& config, Keeper keeper, const Journal* journal,
               const ServiceSettings* settings)
      : Manager::base(config),
        keeper_(std::move(keeper)),
        journal_(*journal),
        settings_(*settings),
        lineup_(settings->most_running) {
    for (JournalEntry& entry : journal_.recover()) enter(std::move(entry));
  }

  behavior_type make_behavior() override {
    set_down_handler([this](const caf::down_msg& down) {
      std::erase_if(workers_,
                    [&](const AddWorker& known) { return known.worker.address() == down.source; });
    });
    caf::anon_send(Manager(this), ManagerTick{});
    return {
        [this](const api::Submit& request) {
          return promised<api::JobStatus>([&](auto& promise) { submit(request, promise); });
        },
        [this](const api::GetStatus& request) {
          return guarded([&] { return entry_of(request.job).status; });
        },
        [this](const api::Cancel& request) {
          return promised<api::JobStatus>([&](auto& promise) { cancel(request.job, promise); });
        },
        [this](const api::List& request) { return list(request.after); },
        [this](const api::Watch& request) {
          return promised<api::Update>([&](auto& promise) { watch(request, promise); });
        },
        [this](const api::Fetch& request) {
          return promised<api::FilePart>([&](auto& promise) { fetch(request, promise); });
        },
        [this](const api::TakeOutputs& request) {
          return promised<api::Outputs>([&](auto& promise) { give_outputs(request, promise); });
        },
        [this](api::Evaluate& request) {
          return promised<api::Tensor>(
              [&](auto& promise) { run_inputs(std::move(request), promise); });
        },
        [this](api::JoinAtom, const caf::actor& worker, const std::string& name) {
          return add_worker({worker, name});
        },
        [this](const Progress& progress) { note(progress); },
        [this](ManagerTick) { tick(); },
        [this](ShutDown) { return promised<bool>([&](auto& promise) { shut_down(promise); }); },
        [this](TakeCensus) { return census(); },
    };
  }

 private:
  template <class Reply>
  using Promise = caf::typed_response_promise<Reply>;

  template <class Reply, class Handler>
  Promise<Reply> promised(Handler handler) {
    auto promise = make_response_promise<Reply>();
    try {
      handler(promise);
    } catch (...) {
      promise.deliver(current_exception_as_error());
    }
    return promise;
  }

  template <class Work, class Then>
  void offload(Work work, Then then) {
    if (chores_ == kMostChores)
      refuse_as(Refusal::kBusy, "the service is answering ", kMostChores,
                " requests already. Try again shortly.");
    ++chores_;
    run_chore(this, std::move(work), [this, then](auto&& result) mutable {
      --chores_;
      then(std::forward<decltype(result)>(result));
    });
  }

  template <class Reply, class Work>
  void answer_with(Promise<Reply>& promise, Work work) {
    offload(std::move(work),
            [promise](caf::expected<Reply> result) mutable { settle(promise, std::move(result)); });
  }

  JournalEntry& entry_of(uint64_t job) {
    if (!entries_.contains(job)) refuse_as(Refusal::kNotFound, "there is no job ", job, ".");
    return entries_[job];
  }

  void enter(JournalEntry entry) {
    const uint64_t job = entry.status.id;
    if (!entry.key.empty()) jobs_by_key_[entry.key] = job;
    if (!entry.status.has_ended()) {
      live_[job];
      lineup_.add(job, entry.suspect);
      if (entry.outputs)
        outputs_[job] =
            std::make_shared<OutputQueue>(std::chrono::duration<double>(settings_.patience));
    }
    entries_[job] = std::move(entry);
  }

  // A job's stored trials are safe without this, so a full disk need not stop the others.
  void save(const JournalEntry& entry) const {
    try {
      journal_.save(entry);
    } catch (const std::exception& error) {
      log("Job ", entry.status.id, ": ", error.what());
    }
  }

  void submit(const api::Submit& request, Promise<api::JobStatus>& promise) {
    constexpr size_t kLongestKey = 200;
    if (request.study.size() > kLargestSubmission)
      refuse("a submitted study holds at most 1 MiB. Put masks and fault lists in files.");
    if (request.key.size() > kLongestKey || !std::ranges::all_of(request.key, [](char letter) {
          return letter >= ' ' && letter <= '~';
        }))
      refuse("a key is at most 200 ASCII characters.");
    offload(
        [text = request.study, &settings = settings_] {
          return service_study(parse_document(text, "the study"), settings).total_trials();
        },
        [this, request, promise](const caf::expected<uint64_t>& trials) mutable {
          try {
            if (!trials) rethrow(trials.error());
            promise.deliver(accept(request, *trials));
          } catch (...) {
            promise.deliver(current_exception_as_error());
          }
          start_jobs();
        });
  }

  api::JobStatus accept(const api::Submit& request, uint64_t trials) {
    const std::string study_digest = digest(std::as_bytes(std::span(request.study)));
    if (const auto earlier = jobs_by_key_.find(request.key); earlier != jobs_by_key_.end()) {
      const JournalEntry& entry = entries_[earlier->second];
      if (entry.digest != study_digest)
        refuse_as(Refusal::kConflict, "job ", earlier->second,
                  " has this key and another study. Use a new key.");
      return entry.status;
    }
    if (lineup_.size() >= kLongestQueue)
      refuse_as(Refusal::kBusy, "the queue holds its limit of ", count_text(kLongestQueue),
                " jobs. Try again later.");
    if (request.outputs && outputs_.size() >= kMostOutputQueues)
      refuse_as(Refusal::kBusy, kMostOutputQueues,
                " jobs keep outputs already, which is the limit. Try again later.");
    const JournalEntry entry{
        {entries_.empty() ? 1 : entries_.rbegin()->first + 1, "queued", 0, trials},
        request.key,
        study_digest,
        request.outputs};
    journal_.accept(entry, request.study);
    enter(entry);
    return entry.status;
  }

  void start_jobs() {
    for (const uint64_t job : closing_ ? std::vector<uint64_t>{} : lineup_.start_some()) {
      try {
        start(job);
      } catch (...) {
        conclude(job, current_exception_as_error());
      }
    }
  }

  void start(uint64_t job) {
    JournalEntry& entry = entries_[job];
    JobOrder order{service_study(parse_document(journal_.study_of(job), "the study"), settings_),
                   journal_.folder_of(job)};
    order.id = job;
    order.study.run.keeps_outputs = entry.outputs;
    if (entry.outputs) order.outputs = outputs_.at(job);
    entry.status.state = "running";
    save(entry);
    LiveJob& live = live_[job];
    live.stop = order.stop;
    live.asked_to_stop = false;
    live.actor = spawn_job(keeper_, std::move(order), caf::actor_cast<caf::actor>(this));
    const auto ended = [this, job](auto& outcome) {
      conclude(job, std::move(outcome));
      start_jobs();
    };
    request(live.actor, caf::infinite, StartJob{})
        .then([=](JobOutcome& outcome) { ended(outcome); },
              [=](caf::error& error) { ended(error); });
    for (const AddWorker& worker : workers_) offer(job, worker);
  }

  // Outputs do not travel from workers.
  void offer(uint64_t job, const AddWorker& worker) {
    if (live_[job].actor && !entries_[job].outputs) caf::anon_send(live_[job].actor, worker);
  }

  void stop(LiveJob& live) {
    live.asked_to_stop = true;
    *live.stop = true;
  }

  void conclude(uint64_t job, caf::expected<JobOutcome> outcome) {
    LiveJob& live = live_[job];
    api::JobStatus& status = entries_[job].status;
    if (outcome && outcome->progress.total != 0) count(status, live, outcome->progress);
    live.actor = nullptr;
    const auto code = outcome || outcome.error().category() != api::kErrorCategory
                          ? api::ErrorCode::kFailed
                          : static_cast<api::ErrorCode>(outcome.error().code());
    if (outcome && outcome->complete) {
      status.state = "done";
    } else if (!live.cancellers.empty()) {
      status.state = "cancelled";
    } else if (outcome || live.asked_to_stop || code == api::ErrorCode::kBusy) {
      status.state = "queued";
    } else {
      status.state = code == api::ErrorCode::kBadInput ? "refused" : "failed";
      status.error = message_of(outcome.error());
      log("Job ", job, " ", status.state, ": ", status.error);
    }
    save(entries_[job]);
    if (status.has_ended()) {
      for (auto& canceller : live.cancellers) canceller.deliver(status);
      if (outputs_.contains(job)) outputs_[job]->close();
      live_.erase(job);
      lineup_.remove(job);
    } else {
      lineup_.put_back(job, code == api::ErrorCode::kBusy);
    }
    wake_watchers();
    finish_closing();
  }

  void count(api::JobStatus& status, LiveJob& live, const Progress& progress) {
    trials_ += progress.done - std::min(progress.done, status.done);
    status.done = progress.done;
    status.total = progress.total;
    status.trials_per_second = progress.trials_per_second;
    live.spans = progress.spans;
  }

  void note(const Progress& progress) {
    const auto live = live_.find(progress.job);
    if (live == live_.end() || !live->second.actor) return;
    JournalEntry& entry = entries_[progress.job];
    count(entry.status, live->second, progress);
    if (lineup_.note_progress(progress.job)) {
      entry.suspect = false;
      save(entry);
    }
    wake_watchers();
  }

  void cancel(uint64_t job, Promise<api::JobStatus>& promise) {
    JournalEntry entry = entry_of(job);
    if (entry.status.has_ended()) {
      promise.deliver(entry.status);
      return;
    }
    LiveJob& live = live_[job];
    live.cancellers.push_back(promise);
    if (!live.actor) return conclude(job, JobOutcome{});
    entry.status.state = "cancelled";
    save(entry);
    stop(live);
  }

  api::JobList list(uint64_t after) const {
    constexpr size_t kMostListed = 1000;
    api::JobList found;
    for (auto entry = entries_.upper_bound(after);
         entry != entries_.end() && found.jobs.size() < kMostListed; ++entry)
      found.jobs.push_back(entry->second.status);
    return found;
  }

  void watch(const api::Watch& request, Promise<api::Update>& promise) {
    entry_of(request.job);
    Watcher watcher{request, promise, Lineup::Clock::now() + std::chrono::seconds(2)};
    if (try_answer(watcher)) return;
    if (watchers_.size() == kMostWatchers)
      refuse_as(Refusal::kBusy, count_text(kMostWatchers),
                " watchers are waiting, which is the limit.");
    watchers_.push_back(std::move(watcher));
  }

  bool try_answer(Watcher& watcher) {
    const auto [job, cursor, scores] = watcher.request;
    const auto live = live_.find(job);
    const bool ended = live == live_.end();
    if (!ended && live->second.spans <= cursor && Lineup::Clock::now() < watcher.deadline)
      return false;
    api::Update update{entries_[job].status,
                       scores || ended ? cursor : std::max(cursor, live->second.spans), ended};
    if (!scores) {
      watcher.promise.deliver(std::move(update));
    } else if (chores_ < kMostChores) {
      answer_with(watcher.promise, [update, folder = journal_.folder_of(job)] {
        return with_scores(update, folder);
      });
    } else {
      return false;
    }
    return true;
  }

  void wake_watchers() {
    watchers_.remove_if([this](Watcher& watcher) { return try_answer(watcher); });
  }

  void fetch(const api::Fetch& request, Promise<api::FilePart>& promise) {
    if (!entry_of(request.job).status.has_ended())
      refuse_as(Refusal::kConflict, "job ", request.job,
                " has not ended. Watch it for scores until then.");
    answer_with(promise, [request, folder = journal_.folder_of(request.job)] {
      return fetch_result(request, folder);
    });
  }

  void give_outputs(const api::TakeOutputs& request, Promise<api::Outputs>& promise) {
    entry_of(request.job);
    if (!outputs_.contains(request.job))
      refuse_as(Refusal::kConflict, "job ", request.job,
                " holds no outputs. They are kept on request, and only until they are taken or "
                "neglected.");
    answer_with(promise, [queue = outputs_[request.job], cursor = request.cursor] {
      return take_outputs(*queue, cursor);
    });
  }

  void run_inputs(api::Evaluate given, Promise<api::Tensor>& promise) {
    if ((given.job == 0) == given.model.empty()) refuse("name either a job or a model.");
    if (lineup_.has_suspects())
      refuse_as(Refusal::kBusy,
                "the service is finding the job that made the GPU fail. Try again shortly.");
    if (given.job != 0) entry_of(given.job);
    answer_with(promise, [request = std::make_shared<const api::Evaluate>(std::move(given)),
                          keeper = keeper_, &journal = journal_, &settings = settings_] {
      return evaluate(
          *request,
          request->job != 0 ? std::optional(journal.study_of(request->job)) : std::nullopt, keeper,
          settings);
    });
  }

  // Returns whether it is new.
  bool add_worker(const AddWorker& worker) {
    if (!worker.worker || std::ranges::count(workers_, worker.worker, &AddWorker::worker) != 0)
      return false;
    log("Worker ", worker.name, " has joined");
    monitor(worker.worker);
    workers_.push_back(worker);
    for (const auto& [job, live] : live_) offer(job, worker);
    return true;
  }

  void tick() {
    start_jobs();
    if (const auto job = lineup_.choose_one_to_pause()) stop(live_[*job]);
    wake_watchers();
    std::erase_if(outputs_, [&](const auto& entry) {
      return !live_.contains(entry.first) && entry.second->is_spent();
    });
    delayed_anon_send(Manager(this), std::chrono::milliseconds(100), ManagerTick{});
  }

  void shut_down(Promise<bool>& promise) {
    closing_ = promise;
    for (auto& [job, live] : live_) {
      if (live.actor) stop(live);
    }
    finish_closing();
  }

  void finish_closing() {
    if (!closing_ || !closing_->pending() || std::ranges::any_of(live_, [](const auto& entry) {
          return static_cast<bool>(entry.second.actor);
        }))
      return;
    closing_->deliver(true);
  }

  Census census() const {
    Census counts{{{"queued", 0}, {"running", 0}}, trials_, workers_.size()};
    for (const auto& [job, entry] : entries_) ++counts.jobs[entry.status.state];
    return counts;
  }

  Keeper keeper_;
  const Journal& journal_;
  const ServiceSettings& settings_;
  std::map<uint64_t, JournalEntry> entries_;
  std::map<std::string, uint64_t> jobs_by_key_;
  std::map<uint64_t, LiveJob> live_;
  std::map<uint64_t, std::shared_ptr<OutputQueue>> outputs_;
  Lineup lineup_;
  std::list<Watcher> watchers_;
  std::vector<AddWorker> workers_;
  size_t chores_ = 0;
  uint64_t trials_ = 0;
  std::optional<Promise<bool>> closing_;
};

}  // namespace

Manager spawn_manager(const Keeper& keeper, const Journal& journal,
                      const ServiceSettings& settings) {
  return keeper.home_system().spawn<ManagerActor, caf::detached>(keeper, &journal, &settings);
}

}  // namespace jostle
