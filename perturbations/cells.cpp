#include "perturbations/cells.h"

#include <bit>
#include <numeric>

#include "support/text.h"

namespace jostle {

Cells Cells::parse(Fields& fields) {
  constexpr size_t kMostLevels = 256;
  Cells cells{};
  cells.format = NumberFormat::parse(fields, false);
  cells.gray = fields.choice("coding", {"binary", "gray"}) == 1;
  auto matrix = fields.matrix("matrix", kProbability);
  const size_t levels = matrix.size();
  if (levels < 2 || levels > kMostLevels || !std::has_single_bit(levels) ||
      std::ranges::any_of(matrix, [&](const auto& row) { return row.size() != levels; })) {
    fields.reject("matrix", "must be square, with a row for each of 2, 4, 8, ... or 256 levels.");
  }
  cells.cell_bits = std::countr_zero(levels);
  for (const Target& target : fields.targets()) {
    const uint32_t width = cells.format.encoding(target.native).width;
    if (width % cells.cell_bits == 0) continue;
    fields.reject("matrix",
                  concat("is for cells of ", cells.cell_bits, " bits, which do not divide the ",
                         width, " bits of the format. Choose another format."));
  }

  const auto total = [](const auto& row) { return std::accumulate(row.begin(), row.end(), 0.0); };
  double worst = 0;
  for (size_t level = 0; level < levels; ++level) {
    check_probabilities(matrix[level], fields, concat("matrix[", level, "]"));
    matrix[level][level] = 0;
    worst = std::max(worst, total(matrix[level]));
  }
  cells.hazard = hazard_of(worst, fields, "matrix");
  std::vector<Categorical> rows;
  for (size_t level = 0; level < levels; ++level) {
    auto& row = matrix[level];
    for (double& probability : row) probability /= worst > 0 ? worst : 1;
    row[level] = std::max(1 - total(row), 0.0);
    rows.push_back(Categorical::of(row, fields.arena()));
  }
  cells.rows = fields.arena().keep(rows);
  fields.claims().flips_bits = true;
  return cells;
}

}  // namespace jostle
