#include <fcntl.h>
#include <httplib.h>
#include <openssl/rand.h>

#include <csignal>
#include <iomanip>
#include <thread>

#include "kernels/backend.h"
#include "service/http_routes.h"
#include "service/network.h"
#include "support/log.h"

namespace jostle {

namespace {

bool is_loopback(const std::string& address) {
  in_addr numeric{};
  return address == "::1" || address == "localhost" ||
         (inet_pton(AF_INET, address.c_str(), &numeric) == 1 && ntohl(numeric.s_addr) >> 24 == 127);
}

void require_safe_ports(const ServiceSettings& settings) {
  const TlsFiles& tls = settings.tls;
  if (tls.certificate.empty() != tls.key.empty())
    refuse("--tls-cert and --tls-key go together. Give both.");
  if (is_loopback(settings.address)) return;
  if (tls.certificate.empty())
    refuse("other machines can reach ", settings.address,
           ", so it needs TLS. Give --tls-cert and --tls-key.");
  if (settings.caf_port && tls.authority.empty()) {
    refuse("a CAF peer is trusted fully, so on ", settings.address,
           " it must show a certificate. Give --tls-ca.");
  }
}

// The one that is there, or else a new one.
std::string read_token(const std::filesystem::path& path) {
  if (const int created = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
      created >= 0) {
    std::array<unsigned char, 32> secret{};
    const bool drawn = RAND_bytes(secret.data(), secret.size()) == 1;
    std::string text;
    for (const int byte : secret) text += concat(std::hex, std::setfill('0'), std::setw(2), byte);
    const bool written = drawn && write(created, text.data(), text.size()) == std::ssize(text);
    close(created);
    if (!written) fail(path.string(), ": cannot write it.");
  }
  std::string token;
  std::ifstream(path) >> token;
  constexpr size_t kShortest = 16;
  if (token.size() < kShortest)
    refuse(path.string(),
           " must hold a token of 16 characters or more. Remove it to get a new one.");
  using std::filesystem::perms;
  if ((std::filesystem::status(path).permissions() & (perms::group_all | perms::others_all)) !=
      perms::none) {
    refuse(path.string(),
           ": other users can open it. Remove it to get a new token, or chmod 600 it.");
  }
  return token;
}

std::unique_ptr<httplib::Server> make_server(const TlsFiles& tls) {
  std::unique_ptr<httplib::Server> server =
      tls.certificate.empty()
          ? std::make_unique<httplib::Server>()
          : std::make_unique<httplib::SSLServer>(tls.certificate.c_str(), tls.key.c_str());
  if (!server->is_valid())
    refuse("--tls-cert and --tls-key must be a PEM certificate and its key.");
  server->new_task_queue = [] { return new httplib::ThreadPool(2 * kMostWaitingRequests); };
  server->set_tcp_nodelay(true);
  server->set_keep_alive_max_count(10'000);
  server->set_keep_alive_timeout(1);
  return server;
}

int bind_port(httplib::Server& server, const ServiceSettings& settings) {
  // The library's own options let a second process share the port, and queue only five connections.
  static int listener = -1;
  server.set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(listener = socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
  });
  const int port = settings.http_port == 0 ? server.bind_to_any_port(settings.address)
                   : server.bind_to_port(settings.address, settings.http_port) ? settings.http_port
                                                                               : -1;
  if (port < 0 || listen(listener, SOMAXCONN) != 0)
    refuse("cannot listen on ", settings.address, ", port ", settings.http_port,
           ". Choose another with --http.");
  return port;
}

}  // namespace

void serve(ServiceSettings settings) {
  // Every thread inherits this, so the signals wait for sigwait().
  sigset_t endings;
  sigemptyset(&endings);
  for (const int ending : {SIGINT, SIGTERM}) sigaddset(&endings, ending);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);

  require_safe_ports(settings);
  find_devices(settings.devices, "--devices");
  NetworkConfig config(settings.tls);
  auto bound_server = make_server(settings.tls);
  const int http_port = bind_port(*bound_server, settings);
  const Journal journal(settings.root);
  settings.root = std::filesystem::canonical(settings.root);
  const std::string token = read_token(token_file_in(settings.root));
  on_fatal_error([&](const std::string& message) {
    journal.record_fatal_error(message);
    log("The GPU has failed: ", message, ". Start the service again, and its jobs resume.");
    _exit(1);
  });

  caf::actor_system system(config);
  // Its routes hold actors, and the system waits for those to be let go.
  const auto server = std::move(bound_server);
  const Owned keeper(spawn_keeper(system, settings.memory));
  std::optional<Owned<Manager>> manager(spawn_manager(*keeper, journal, settings));
  const auto close_down = [&] {
    ask<bool>(**manager, ShutDown{});
    manager.reset();
  };
  try {
    if (settings.caf_port)
      log("Actor messages on ", settings.address, ":",
          publish(**manager, settings.address, *settings.caf_port));
  } catch (...) {
    close_down();
    throw;
  }
  add_routes(*server, **manager, *keeper, settings, token);
  const std::jthread listening([&] { server->listen_after_bind(); });
  while (!server->is_running()) std::this_thread::yield();
  log("Serving ", settings.root.string(), " at http", settings.tls.certificate.empty() ? "" : "s",
      "://", settings.address, ":", http_port);

  int ending = 0;
  sigwait(&endings, &ending);
  server->stop();
  close_down();
}

}  // namespace jostle
