#include "support/csv.h"

#include <csv.h>

#include <algorithm>
#include <cmath>
#include <iomanip>

#include "support/errors.h"
#include "support/files.h"

namespace jostle {
namespace {

// The one that the first line with any text uses most.
char delimiter_of(std::string_view text) {
  const size_t start = std::min(text.find_first_not_of(" \t\r\n,;"), text.size());
  const std::string_view line = text.substr(start, text.find_first_of("\r\n", start) - start);
  return std::ranges::max({',', ';', '\t'}, {},
                          [&](char mark) { return std::ranges::count(line, mark); });
}

// The last row is the one being read.
using Rows = std::vector<CsvTable::Row>;

void end_cell(void* text, size_t size, void* rows) {
  static_cast<Rows*>(rows)->back().cells.emplace_back(static_cast<const char*>(text), size);
}

void end_row(int mark, void* given) {
  Rows& rows = *static_cast<Rows*>(given);
  const bool blank = std::ranges::all_of(rows.back().cells, &std::string::empty);
  const size_t next = rows.back().number + (mark == '\n' ? 1 : 0);
  if (blank) rows.pop_back();
  rows.push_back({next, {}});
}

}  // namespace

std::string csv_text(const std::string& text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0 && !parse_number(text);
  std::string inert = is_formula ? "'" + text : text;
  if (inert.find_first_of(",;\"\r\n") == std::string::npos) return inert;
  return concat(std::quoted(inert, '"', '"'));
}

CsvTable CsvTable::read(const std::filesystem::path& path) {
  const MappedFile file(path);
  std::string_view text = as_text(file.bytes());
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  if (text.find('\0') != std::string_view::npos) {
    refuse(path.string(), ": this is not UTF-8 text. Save it as CSV in UTF-8.");
  }
  CsvTable table{path.string(), {}, {{1, {}}}};
  csv_parser parser{};
  csv_init(&parser, CSV_STRICT | CSV_STRICT_FINI | CSV_REPALL_NL);
  csv_set_delim(&parser, delimiter_of(text));
  const bool sound =
      csv_parse(&parser, text.data(), text.size(), end_cell, end_row, &table.rows) == text.size() &&
      csv_fini(&parser, end_cell, end_row, &table.rows) == 0;
  csv_free(&parser);
  if (!sound)
    refuse(table.path, ", row ", table.rows.back().number, ": a quotation mark is unmatched.");
  table.rows.pop_back();
  if (table.rows.empty()) refuse(table.path, ": it is empty. Its first row must name the columns.");

  table.header = table.rows.front().cells;
  table.rows.erase(table.rows.begin());
  for (std::string& name : table.header) name = lower_case(name);
  for (Row& row : table.rows) {
    while (row.cells.size() > table.header.size() && row.cells.back().empty()) row.cells.pop_back();
    if (row.cells.size() > table.header.size()) {
      refuse(table.path, ", row ", row.number,
             ": it has more cells than the first row, which must name the columns and has: ",
             join(table.header), ".");
    }
    row.cells.resize(table.header.size());
  }
  return table;
}

size_t CsvTable::column(const std::string& name) const {
  if (std::ranges::count(header, name) != 1) {
    refuse(path, ": it needs one column named '", name, "'. Its first row has: ", join(header),
           ".");
  }
  return std::ranges::find(header, name) - header.begin();
}

uint64_t CsvTable::index(const Row& row, size_t column, uint64_t limit) const {
  const double value = parse_number(row.cells[column]).value_or(-1);
  if (value >= 0 && value < static_cast<double>(limit) && value == std::floor(value)) {
    return static_cast<uint64_t>(value);
  }
  refuse(path, ", row ", row.number, ": ", header[column], " must be a whole number from 0 to ",
         limit - 1, ", not '", row.cells[column], "'.");
}

}  // namespace jostle
