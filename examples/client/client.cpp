// Submits a study through actor messages, and prints each trial's scores as they come.
// Usage: client PORT STUDY
#include <jostle/service.h>

#include <caf/io/middleman.hpp>
#include <caf/scoped_actor.hpp>
#include <fstream>
#include <iomanip>
#include <iostream>

namespace api = jostle::api;

namespace {

template <class Reply, class Request>
Reply ask(const caf::scoped_actor& self, const api::Service& service, Request request) {
  Reply reply;
  self->request(service, std::chrono::seconds(30), std::move(request))
      .receive(
          [&](Reply& given) { reply = std::move(given); },
          [&](const caf::error& error) { throw std::runtime_error(self->system().render(error)); });
  return reply;
}

int follow(const caf::scoped_actor& self, const api::Service& service, const std::string& study) {
  api::Update update{ask<api::JobStatus>(self, service, api::Submit{study})};
  while (!update.last) {
    update = ask<api::Update>(self, service,
                              api::Watch{update.status.id, update.cursor, /*scores=*/true});
    for (const api::TrialScores& row : update.rows) {
      std::cout << "point=" << row.point << " trial=" << row.trial << std::setprecision(17);
      for (size_t i = 0; i < update.metrics.size(); ++i)
        std::cout << ' ' << update.metrics[i] << '=' << row.score(i);
      std::cout << '\n';
    }
  }
  std::cerr << "Job " << update.status.id << " is " << update.status.state << ". "
            << update.status.error << '\n';
  return update.status.state == "done" ? 0 : 1;
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: client PORT STUDY");
  caf::actor_system_config config;
  api::add_message_types(config);
  config.load<caf::io::middleman>();
  caf::actor_system system(config);
  const auto service =
      system.middleman().remote_actor<api::Service>("127.0.0.1", std::stoi(argv[1]));
  if (!service) throw std::runtime_error(system.render(service.error()));
  std::ifstream file(argv[2]);
  return follow(caf::scoped_actor(system), *service, {std::istreambuf_iterator<char>(file), {}});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
