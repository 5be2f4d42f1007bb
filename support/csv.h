#pragma once

#include <string>

namespace jostle {

// A cell that reads back as this text, and that no spreadsheet takes for a formula.
std::string csv_text(const std::string& text);

}  // namespace jostle
