// CAF's own networking: plain, or with mutual TLS if the files name an authority.
#pragma once

#include "actors/requests.h"
#include "client/jostle/service.h"
#include "service/settings.h"

namespace jostle {

struct NetworkConfig : QuietConfig {
  explicit NetworkConfig(const TlsFiles& tls);
};

// Returns the port.
uint16_t publish(const api::Service& service, const std::string& address, uint16_t port);

caf::expected<api::Service> reach_service(caf::actor_system& system, const std::string& host,
                                          uint16_t port);

}  // namespace jostle
