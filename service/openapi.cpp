#include "support/embedded.h"

JOSTLE_EMBED(openapi_text, JOSTLE_SOURCE_DIR "/docs/openapi.yaml")

namespace jostle {

const char* openapi_description() { return openapi_text; }

}  // namespace jostle
