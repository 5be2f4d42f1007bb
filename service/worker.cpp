// A worker runs spans of trials for jobs on another machine, on rigs of its own.
#include <thread>

#include "actors/remote.h"
#include "actors/rig.h"
#include "kernels/backend.h"
#include "service/chores.h"
#include "service/network.h"
#include "support/log.h"

namespace jostle {

namespace {

struct Engagement {
  RigHandle rig;
  uint64_t seed_key = 0;
  StopFlag stop = std::make_shared<std::atomic<bool>>(false);
  std::vector<std::vector<Evaluator>> evaluators;  // by team
  std::vector<Team> teams;
};

void download(const caf::actor& job, const std::string& hash, const std::filesystem::path& cache) {
  if (hash.empty() || hash.find_first_not_of("0123456789abcdef") != std::string::npos)
    fail("the server named a file by no hash");
  if (std::filesystem::exists(cache / hash) && digest(MappedFile(cache / hash).bytes()) == hash)
    return;
  const caf::scoped_actor asker(job.home_system(), /*hide=*/true);
  write_atomically(cache / hash, [&](std::ostream& out) {
    for (uint64_t offset = 0;;) {
      const auto part = await<std::string>(
          asker->request(job, std::chrono::minutes(1), ReadAtom::value, hash, offset));
      if (part.empty()) return;
      out << part;
      offset += part.size();
    }
  });
}

// Planning refuses files whose hashes are not the job's.
Engagement engage(const caf::actor& job, const Enlistment& enlistment, const Keeper& keeper,
                  const WorkerSettings& settings) {
  for (const auto& hash : enlistment.files) download(job, hash, settings.cache);
  const RunRecord record = record_from(enlistment.record);
  Study study =
      parse_study(enlistment.document, {settings.cache, settings.cache}, "the server's study");
  study.run = {.devices = settings.devices, .rewrites = study.run.rewrites};
  const auto model = ask<ModelHandle>(keeper, LoadModel{study.model});
  Samples samples = load_samples(keeper, study, *model);
  if (enlistment.decoded) samples.hash = record.data.hash;
  study = bind_study(study, *model, &samples).study;

  Engagement engagement{Rig::find(keeper, study, model, samples, record, "the server"),
                        study.seed_key()};
  require_same_run(record, engagement.rig->experiment().record(study), "the server");
  for (const Crew& crew : engagement.rig->crews(keeper, engagement.stop)) {
    engagement.teams.push_back({crew.device(), crew.place(), crew.evaluators().size()});
    auto& evaluators = engagement.evaluators.emplace_back();
    for (const auto& evaluator : crew.evaluators()) evaluators.push_back(*evaluator);
  }
  return engagement;
}

struct WorkerState {
  std::map<caf::actor_addr, Engagement> jobs;
};

caf::behavior worker(caf::stateful_actor<WorkerState>* self, const Keeper& keeper,
                     const WorkerSettings* settings) {
  self->set_down_handler([self](const caf::down_msg& down) {
    if (auto ended = self->state.jobs.extract(down.source)) *ended.mapped().stop = true;
  });
  return {
      [=](EnlistAtom, const caf::actor& job, const std::string& body) {
        run_chore(
            self, [=] { return engage(job, unpacked<Enlistment>(body), keeper, *settings); },
            [=, promise =
                    self->make_response_promise()](caf::expected<Engagement> engagement) mutable {
              if (!engagement) {
                log("Cannot help with a job: ", message_of(engagement.error()));
                promise.deliver(engagement.error());
                return;
              }
              promise.deliver(packed(engagement->teams));
              self->state.jobs[job.address()] = std::move(*engagement);
              self->monitor(job);
            });
      },
      [=](TrialsAtom, const caf::actor& job, const std::string& body) {
        auto promise = self->make_response_promise();
        try {
          const Engagement& engagement = self->state.jobs.at(job.address());
          const auto [team, evaluator, span] = unpacked<RemoteSpan>(body);
          self->request(engagement.evaluators.at(team).at(evaluator), caf::infinite,
                        RunTrials{span, engagement.seed_key, engagement.stop})
              .then([=](const SpanResult& result) mutable { promise.deliver(packed(result.rows)); },
                    [=, rig = engagement.rig](const caf::error& error) mutable {
                      rig->mark_broken();
                      promise.deliver(error);
                    });
        } catch (...) {
          promise.deliver(current_exception_as_error());
        }
      },
  };
}

}  // namespace

void work_for(const WorkerSettings& settings) {
  const size_t colon = settings.server.rfind(':');
  const double port = parse_number(settings.server.substr(colon + 1)).value_or(0);
  if (colon == std::string::npos || !(port >= 1 && port <= UINT16_MAX))
    refuse("the server must be given as HOST:PORT, not '", settings.server, "'.");
  find_devices(settings.devices, "--devices");
  on_fatal_error([](const std::string& message) {
    log("The GPU has failed: ", message);
    _exit(1);
  });

  NetworkConfig config(settings.tls);
  caf::actor_system system(config);
  const Keeper keeper = spawn_keeper(system);
  const caf::actor hands = system.spawn<caf::detached>(worker, keeper, &settings);
  const caf::scoped_actor asker(system);
  for (std::string said;; std::this_thread::sleep_for(std::chrono::milliseconds(250))) {
    std::string state = "Working for " + settings.server;
    const auto away = [&](const caf::error& error) {
      state = concat("Waiting for ", settings.server, ": ", system.render(error));
    };
    if (const auto service =
            reach_service(system, settings.server.substr(0, colon), static_cast<uint16_t>(port))) {
      asker->request(*service, std::chrono::seconds(5), api::JoinAtom::value, hands, settings.name)
          .receive([](bool /*is_new*/) {}, away);
    } else {
      away(service.error());
    }
    if (std::exchange(said, state) != state) log(state);
  }
}

}  // namespace jostle
