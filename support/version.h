#pragma once

namespace jostle {

// CMakeLists.txt reads this line.
inline constexpr const char* kVersion = "0.1.0";

}  // namespace jostle
