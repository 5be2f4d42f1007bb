#include "support/csv.h"

#include <iomanip>

#include "support/text.h"

namespace jostle {

std::string csv_text(const std::string& text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  const std::string inert = is_formula ? "'" + text : text;
  if (inert.find_first_of(",;\"\r\n") == std::string::npos) return inert;
  return concat(std::quoted(inert, '"', '"'));
}

}  // namespace jostle
