// The HTTP client behind `jostle submit`.
#include <httplib.h>

#include <random>
#include <thread>

#include "data/bundle.h"
#include "results/store.h"
#include "results/summary.h"
#include "service/settings.h"
#include "support/log.h"

namespace jostle {

namespace {

class Connection {
 public:
  explicit Connection(const SubmitSettings& settings) : url_(settings.url), client_(settings.url) {
    if (!client_.is_valid())
      refuse("--url must look like http://127.0.0.1:8470, not '", url_, "'.");
    std::string token;
    std::ifstream(settings.token_file) >> token;
    if (token.empty())
      refuse("cannot read the service's token from '", settings.token_file.string(),
             "'. Give its --root, or --token-file.");
    client_.set_bearer_token_auth(token);
    client_.set_tcp_nodelay(true);
    client_.set_read_timeout(std::chrono::minutes(5));
    if (!settings.authority.empty()) client_.set_ca_cert_path(settings.authority);
  }

  // Every request here is safe to repeat, so a service that restarts is waited for.
  httplib::Response send(const std::function<httplib::Result(httplib::Client&)>& request) {
    const auto deadline =
        std::chrono::steady_clock::now() + std::chrono::seconds(answered_ ? 60 : 0);
    for (;; std::this_thread::sleep_for(std::chrono::milliseconds(200))) {
      if (httplib::Result result = request(client_)) {
        answered_ = true;
        return std::move(*result);
      } else if (std::chrono::steady_clock::now() > deadline) {
        fail("cannot reach ", url_, " (", to_string(result.error()),
             "). Is the service running there?");
      }
    }
  }

  Json exchange(const std::function<httplib::Result(httplib::Client&)>& request) {
    const httplib::Response response = send(request);
    Json body = Json::parse(response.body, nullptr, false);
    if (response.status == 200 && body.is_object()) return body;
    const std::string message = body.is_object()
                                    ? body.value("error", "")
                                    : concat(url_, " answered with status ", response.status);
    if (response.status < 500 && response.status != 429) refuse(message);
    fail(message);
  }

  void download(const std::string& route, const std::filesystem::path& path) {
    write_atomically(path, [&](std::ostream& out) {
      const auto result = client_.Get(route, [&](const char* bytes, size_t size) {
        return out.write(bytes, static_cast<std::streamsize>(size)).good();
      });
      if (!result || result->status != 200)
        fail("cannot download ", route, ". Submit again with the same --key.");
    });
  }

 private:
  std::string url_;
  httplib::Client client_;
  bool answered_ = false;
};

void upload(Connection& connection, const std::string& hash, const MappedFile& file) {
  const std::string route = "/v1/files/" + hash;
  if (connection.send([&](httplib::Client& client) { return client.Get(route); }).status != 404)
    return;
  connection.exchange([&](httplib::Client& client) {
    return client.Put(
        route, file.bytes().size(),
        [&](size_t offset, size_t /*length*/, httplib::DataSink& sink) {
          const std::string_view part = part_of(file, offset);
          return sink.write(part.data(), part.size());
        },
        "application/octet-stream");
  });
}

// The copy names the client's files, so that it replays there.
Json keep_results(Connection& connection, const std::string& job, const Study& study,
                  const std::filesystem::path& out) {
  std::filesystem::create_directories(out);
  connection.download(job + "/results.sqlite", out / "results.sqlite");
  StoreWriter store(out);
  RunRecord record = store.record();
  record.study = Json::parse(study.document);
  record.folder = study.places.folder;
  record.model.path = study.model;
  record.data.path = study.data;
  store.update_record(record);
  return summarise(store);
}

}  // namespace

JobOutcome submit(const JobOrder& order, const SubmitSettings& settings,
                  const std::function<void(const Progress&)>& on_progress) {
  const Study& study = order.study;
  if (!settings.out.empty()) require_no_results(settings.out);
  Connection connection(settings);
  const Bundle bundle =
      Bundle::of(study, [&] { return load_samples(study, load_model(study.model)); }, "files/");
  for (const auto& [hash, file] : bundle.files) upload(connection, hash, *file);
  const std::string key = settings.key.empty()
                              ? concat(std::random_device()(), "-",
                                       std::chrono::system_clock::now().time_since_epoch().count())
                              : settings.key;
  Json status = connection.exchange([&](httplib::Client& client) {
    return client.Post("/v1/jobs", {{"Idempotency-Key", key}}, json_text(bundle.document),
                       "application/json");
  });
  JobOutcome outcome{.progress = {.job = status.at("id")}};
  if (settings.detach) return outcome;

  log("Job ", outcome.progress.job);
  const std::string job = concat("/v1/jobs/", outcome.progress.job);
  for (Json update{{"cursor", 0}, {"last", false}}; !update.at("last").get<bool>();) {
    if (*order.stop)
      connection.exchange([&](httplib::Client& client) { return client.Delete(job); });
    update = connection.exchange([&](httplib::Client& client) {
      return client.Get(concat(job, "/updates?cursor=", update.at("cursor")));
    });
    status = update.at("status");
    on_progress({status.at("done"), status.at("total"), status.at("trials_per_second")});
  }
  const std::string error = status.at("error");
  if (status.at("state") == "refused") refuse(error);
  if (status.at("state") != "done")
    fail("job ", outcome.progress.job, " ",
         status.at("state") == "failed" ? "failed: " + error : "was cancelled.");
  outcome.complete = true;
  outcome.summary = connection.exchange(
      [&](httplib::Client& client) { return client.Get(job + "/summary.json"); });
  if (settings.out.empty()) return outcome;
  outcome.summary.update(keep_results(connection, job, study, settings.out));
  write_summary(outcome.summary, settings.out);
  return outcome;
}

}  // namespace jostle
