#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace jostle {

// A cell that reads back as this text, and that no spreadsheet takes for a formula.
std::string csv_text(const std::string& text);

// A user's table, with a header. Cells are parted by commas, semicolons or tabs.
struct CsvTable {
  struct Row {
    size_t number;                   // as a spreadsheet shows it
    std::vector<std::string> cells;  // one for each column
  };

  std::string path;
  std::vector<std::string> header;
  std::vector<Row> rows;  // without the blank ones

  static CsvTable read(const std::filesystem::path& path);

  // These refuse a missing column, and a cell that is not a whole number below `limit`.
  size_t column(const std::string& name) const;
  uint64_t index(const Row& row, size_t column, uint64_t limit) const;
};

}  // namespace jostle
