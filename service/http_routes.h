// Translates HTTP and JSON to the manager's messages. docs/openapi.yaml describes the routes.
#pragma once

#include "service/manager.h"

namespace httplib {
class Server;
}

namespace jostle {

// Each waiting request holds one of the server's threads.
inline constexpr int kMostWaitingRequests = 192;

const char* openapi_description();

// The settings must outlive the server.
void add_routes(httplib::Server& server, const Manager& manager, const Keeper& keeper,
                const ServiceSettings& settings, const std::string& token);

}  // namespace jostle
