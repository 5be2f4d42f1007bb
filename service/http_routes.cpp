#include "service/http_routes.h"

#include <httplib.h>
#include <openssl/crypto.h>

#include <charconv>

#include "actors/requests.h"
#include "service/answers.h"
#include "support/errors.h"

namespace jostle {

namespace {

using httplib::ContentReader;
using httplib::DataSink;
using httplib::Request;
using httplib::Response;

constexpr const char* kBinary = "application/octet-stream";

void reply(Response& response, const Json& body, int status = 200) {
  response.status = status;
  response.set_content(json_text(body), "application/json");
}

void reply_with_tensors(Response& response, std::vector<api::Tensor> tensors) {
  const auto by_end = std::make_shared<std::map<size_t, std::string>>();
  size_t size = 0;
  for (std::string& piece : safetensors_pieces(std::move(tensors))) {
    size += piece.size();
    by_end->try_emplace(size, std::move(piece));
  }
  response.set_content_provider(
      size, kBinary, [by_end](size_t offset, size_t length, DataSink& sink) {
        const auto piece = by_end->upper_bound(offset);
        if (piece == by_end->end()) return false;
        const size_t left = piece->first - offset;
        return sink.write(piece->second.data() + piece->second.size() - left,
                          std::min(left, length));
      });
}

Json json_of(const api::JobStatus& status) {
  return {{"id", status.id},
          {"state", status.state},
          {"done", status.done},
          {"total", status.total},
          {"trials_per_second", status.trials_per_second},
          {"error", status.error}};
}

Json json_of(const api::Update& update) {
  Json rows = Json::array();
  for (const api::TrialScores& scores : update.rows) {
    Json& row = rows.emplace_back(Json{{"point", scores.point}, {"trial", scores.trial}});
    for (size_t i = 0; i < update.metrics.size(); ++i)
      row[update.metrics[i]] = json_number(scores.score(i));
  }
  return {{"status", json_of(update.status)},
          {"cursor", update.cursor},
          {"last", update.last},
          {"rows", std::move(rows)}};
}

uint64_t whole_number(const std::string& text, const char* name, uint64_t most = UINT64_MAX) {
  uint64_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (!text.empty() && (error != std::errc() || *end != 0 || number > most))
    refuse(name, " must be a whole number from 0 to ", count_text(most), ".");
  return number;
}

uint64_t parameter(const Request& request, const char* name, uint64_t most = UINT64_MAX) {
  return whole_number(request.get_param_value(name), name, most);
}

bool flag(const Request& request, const char* name) {
  const std::string given = request.get_param_value(name);
  if (!given.empty() && given != "true" && given != "false")
    refuse(name, " must be true or false.");
  return given == "true";
}

uint64_t job_in(const Request& request) { return whole_number(request.matches[1], "the job"); }

void receive(const Request& request, const ContentReader& reader,
             const httplib::ContentReceiver& take) {
  if (request.is_multipart_form_data())
    refuse("send the bytes themselves as the body, not a form.");
  if (!reader(take)) refuse("the body ended early. Send it again.");
}

std::string body_of(const Request& request, const ContentReader& reader) {
  std::string body;
  body.reserve(whole_number(request.get_header_value("Content-Length"), "Content-Length"));
  receive(request, reader,
          [&](const char* bytes, size_t size) { return !body.append(bytes, size).empty(); });
  return body;
}

// Keeps some threads free for requests that are answered at once.
std::shared_ptr<void> waiting_place() {
  static std::atomic<int> waiting = 0;
  const std::shared_ptr<void> place(nullptr, [](void* /*none*/) { --waiting; });
  if (++waiting > kMostWaitingRequests)
    refuse_as(Refusal::kBusy, kMostWaitingRequests,
              " requests are waiting, which is the limit. Try again later.");
  return place;
}

// Runs before any body is read. Returns whether the request may go on.
bool admit(const Request& request, Response& response, const std::string& token) {
  const auto turn_away = [&](int status, const std::string& why) {
    reply(response, {{"error", why}}, status);
    response.set_header("Connection", "close");
    return false;
  };
  const std::string shown = request.get_header_value("Authorization");
  const std::string wanted = "Bearer " + token;
  const bool is_public = request.method == "GET" && request.path == "/healthz";
  if (!is_public && (shown.size() != wanted.size() ||
                     CRYPTO_memcmp(shown.data(), wanted.data(), wanted.size()) != 0)) {
    return turn_away(401,
                     "send the service's token, from the file 'token' in its root, as "
                     "'Authorization: Bearer TOKEN'.");
  }
  const bool has_body =
      request.method != "GET" && request.method != "HEAD" && request.method != "DELETE";
  if ((has_body && !request.has_header("Content-Length")) ||
      request.has_header("Transfer-Encoding") || request.has_header("Content-Encoding")) {
    return turn_away(411, "send the body as it is, with a Content-Length.");
  }
  const bool is_upload = request.method == "PUT" && request.path.starts_with("/v1/files/");
  const uint64_t limit = is_upload                        ? uint64_t{64} << 30
                         : request.path == "/v1/evaluate" ? 1 << 30
                                                          : kLargestSubmission;
  if (parse_number(request.get_header_value("Content-Length")).value_or(0) >
      static_cast<double>(limit)) {
    return turn_away(413, concat("this route takes at most ", bytes_text(limit), "."));
  }
  return true;
}

void report_exception(const Request& /*request*/, Response& response,
                      const std::exception_ptr& thrown) {
  static const std::map<Refusal, int> statuses{{Refusal::kBadInput, 400},
                                               {Refusal::kNotFound, 404},
                                               {Refusal::kConflict, 409},
                                               {Refusal::kBusy, 429}};
  try {
    std::rethrow_exception(thrown);
  } catch (const InputError& error) {
    reply(response, {{"error", error.what()}}, statuses.at(error.why()));
  } catch (const std::exception& error) {
    reply(response, {{"error", first_line(error.what())}}, 500);
  }
}

// The library does not catch what a provider throws. Ending the connection tells the client.
template <class Step>
bool unless_failing(Step step) {
  try {
    return step();
  } catch (const std::exception&) {
    return false;
  }
}

api::Watch watch_in(const Request& request) {
  const bool resumes = request.has_header("Last-Event-ID");
  return {job_in(request),
          resumes ? whole_number(request.get_header_value("Last-Event-ID"), "Last-Event-ID")
                  : parameter(request, "cursor"),
          flag(request, "scores")};
}

void add_job_routes(httplib::Server& server, const Manager& manager) {
  const std::string job = R"(/v1/jobs/(\d+))";
  server.Post("/v1/jobs",
              [=](const Request& request, Response& response, const ContentReader& reader) {
                const api::Submit submission{body_of(request, reader),
                                             request.get_header_value("Idempotency-Key"),
                                             flag(request, "outputs")};
                const bool waits = flag(request, "wait");
                const auto place = waits ? waiting_place() : nullptr;
                api::Update update{ask<api::JobStatus>(manager, submission)};
                while (waits && !update.status.has_ended())
                  update = ask<api::Update>(manager, api::Watch{update.status.id, UINT64_MAX});
                reply(response, json_of(update.status));
              });
  server.Get("/v1/jobs", [=](const Request& request, Response& response) {
    Json jobs = Json::array();
    for (const auto& status :
         ask<api::JobList>(manager, api::List{parameter(request, "after")}).jobs)
      jobs.push_back(json_of(status));
    reply(response, {{"jobs", jobs}});
  });
  server.Get(job, [=](const Request& request, Response& response) {
    reply(response, json_of(ask<api::JobStatus>(manager, api::GetStatus{job_in(request)})));
  });
  server.Delete(job, [=](const Request& request, Response& response) {
    reply(response, json_of(ask<api::JobStatus>(manager, api::Cancel{job_in(request)})));
  });
  server.Get(job + "/updates", [=](const Request& request, Response& response) {
    const auto place = waiting_place();
    reply(response, json_of(ask<api::Update>(manager, watch_in(request))));
  });
  server.Get(job + "/events", [=](const Request& request, Response& response) {
    const auto watch = std::make_shared<api::Watch>(watch_in(request));
    ask<api::JobStatus>(manager, api::GetStatus{watch->job});
    response.set_chunked_content_provider(
        "text/event-stream", [=, place = waiting_place()](size_t /*offset*/, DataSink& sink) {
          return unless_failing([&] {
            const auto update = ask<api::Update>(manager, *watch);
            watch->cursor = update.cursor;
            const std::string event =
                concat("id: ", update.cursor, "\ndata: ", json_text(json_of(update)), "\n\n");
            const bool sent = sink.write(event.data(), event.size());
            if (update.last) sink.done();
            return sent;
          });
        });
  });
  server.Get(job + "/outputs", [=](const Request& request, Response& response) {
    const auto place = waiting_place();
    auto outputs =
        ask<api::Outputs>(manager, api::TakeOutputs{job_in(request), parameter(request, "cursor")});
    response.set_header("Jostle-Cursor", std::to_string(outputs.cursor));
    response.set_header("Jostle-Last", outputs.last ? "true" : "false");
    reply_with_tensors(response, std::move(outputs.tensors));
  });
  server.Get(job + R"(/(\w+\.\w+))", [=](const Request& request, Response& response) {
    const api::Fetch whole{job_in(request), request.matches[2]};
    const uint64_t size =
        ask<api::FilePart>(manager, api::Fetch{whole.job, whole.name, UINT64_MAX}).size;
    response.set_content_provider(size, kBinary, [=](size_t offset, size_t length, DataSink& sink) {
      return unless_failing([&] {
        const auto part = ask<api::FilePart>(manager, api::Fetch{whole.job, whole.name, offset});
        return !part.bytes.empty() &&
               sink.write(part.bytes.data(), std::min(part.bytes.size(), length));
      });
    });
  });
  server.Post("/v1/evaluate",
              [=](const Request& request, Response& response, const ContentReader& reader) {
                const auto number = [&](const char* name) {
                  return static_cast<uint32_t>(parameter(request, name, INT32_MAX));
                };
                auto tensors = tensors_from_safetensors(body_of(request, reader));
                api::Evaluate order{parameter(request, "job"), number("point"), number("trial"),
                                    request.get_param_value("model"), std::move(tensors)};
                reply_with_tensors(response, {ask<api::Tensor>(manager, std::move(order))});
              });
}

void add_file_routes(httplib::Server& server, const std::filesystem::path& root) {
  const auto path_in = [=](const Request& request) {
    std::filesystem::create_directories(root / "files");
    auto path = root / "files" / request.matches[1].str();
    if (!lies_under(path, root)) refuse("that name leads out of the service's root.");
    return path;
  };
  const auto describe = [=](Response& response, const std::filesystem::path& path) {
    reply(response,
          {{"path", path.lexically_relative(root)}, {"bytes", std::filesystem::file_size(path)}});
  };
  const std::string file = R"(/v1/files/(\w[\w.-]{0,127}))";
  server.Get(file, [=](const Request& request, Response& response) {
    if (!std::filesystem::is_regular_file(path_in(request)))
      refuse_as(Refusal::kNotFound, "there is no such file.");
    describe(response, path_in(request));
  });
  server.Put(file, [=](const Request& request, Response& response, const ContentReader& reader) {
    write_atomically(path_in(request), [&](std::ostream& out) {
      receive(request, reader, [&](const char* bytes, size_t size) {
        out.write(bytes, static_cast<std::streamsize>(size));
        return true;
      });
    });
    describe(response, path_in(request));
  });
}

std::string prometheus_text(const Census& census, const Holdings& holdings) {
  std::string text = "# TYPE jostle_jobs gauge\n";
  for (const auto& [state, count] : census.jobs)
    text += concat("jostle_jobs{state=\"", state, "\"} ", count, "\n");
  text += concat("# TYPE jostle_trials_total counter\njostle_trials_total ", census.trials,
                 "\n# TYPE jostle_workers gauge\njostle_workers ", census.workers,
                 "\n# TYPE jostle_models gauge\njostle_models ", holdings.models,
                 "\n# TYPE jostle_reserved_bytes gauge\n");
  for (const auto& [device, bytes] : holdings.reserved_bytes)
    text += concat("jostle_reserved_bytes{device=\"", device, "\"} ", bytes, "\n");
  return text;
}

}  // namespace

void add_routes(httplib::Server& server, const Manager& manager, const Keeper& keeper,
                const ServiceSettings& settings, const std::string& token) {
  server.set_pre_routing_handler([=](const Request& request, Response& response) {
    return admit(request, response, token) ? httplib::Server::HandlerResponse::Unhandled
                                           : httplib::Server::HandlerResponse::Handled;
  });
  server.set_exception_handler(report_exception);
  server.set_error_handler([](const Request& /*request*/, Response& response) {
    if (response.body.empty())
      reply(response,
            {{"error", "this is no request of the service's. GET /openapi.yaml describes them."}},
            response.status);
  });
  server.Get("/healthz", [](const Request& /*request*/, Response& response) {
    reply(response, {{"status", "ok"}});
  });
  server.Get("/openapi.yaml", [](const Request& /*request*/, Response& response) {
    response.set_content(openapi_description(), "application/yaml");
  });
  server.Get("/metrics", [=](const Request& /*request*/, Response& response) {
    response.set_content(
        prometheus_text(ask<Census>(manager, TakeCensus{}), ask<Holdings>(keeper, CountHoldings{})),
        "text/plain; version=0.0.4");
  });
  add_job_routes(server, manager);
  add_file_routes(server, settings.root);
}

}  // namespace jostle
