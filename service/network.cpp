#include "service/network.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include <caf/io/middleman.hpp>
#include <caf/openssl/manager.hpp>
#include <caf/openssl/publish.hpp>
#include <caf/openssl/remote_actor.hpp>

#include "support/errors.h"
#include "support/files.h"

namespace jostle {

NetworkConfig::NetworkConfig(const TlsFiles& tls) {
  api::add_message_types(*this);
  load<caf::io::middleman>();
  if (tls.authority.empty()) return;
  if (tls.certificate.empty() || tls.key.empty())
    refuse("--tls-ca needs --tls-cert and --tls-key, since both sides show a certificate.");
  for (const auto& path : {tls.authority, tls.certificate, tls.key})
    const MappedFile readable(path);
  openssl_certificate = tls.certificate;
  openssl_key = tls.key;
  openssl_cafile = tls.authority;
  load<caf::openssl::manager>();
  // CAF leaves a failed connection's errors in OpenSSL's queue, where they make the next read of
  // any other fail too. A stranger who knocks would then cut off every peer.
  SSL_get_ex_new_index(0, nullptr, nullptr, nullptr,
                       [](void*, void*, CRYPTO_EX_DATA*, int, long, void*) { ERR_clear_error(); });
}

uint16_t publish(const api::Service& service, const std::string& address, uint16_t port) {
  caf::actor_system& system = service.home_system();
  const auto bound =
      system.has_openssl_manager()
          ? caf::openssl::publish(service, port, address.c_str(), /*reuse=*/true)
          : system.middleman().publish(service, port, address.c_str(), /*reuse=*/true);
  if (!bound) refuse("cannot listen on ", address, ", port ", port, ". Choose another with --caf.");
  return *bound;
}

caf::expected<api::Service> reach_service(caf::actor_system& system, const std::string& host,
                                          uint16_t port) {
  return system.has_openssl_manager() ? caf::openssl::remote_actor<api::Service>(system, host, port)
                                      : system.middleman().remote_actor<api::Service>(host, port);
}

}  // namespace jostle
