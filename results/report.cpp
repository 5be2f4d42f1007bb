#include "results/report.h"

#include "support/embedded.h"
#include "support/files.h"

JOSTLE_EMBED(report_page, JOSTLE_SOURCE_DIR "/results/report/page.html")
JOSTLE_EMBED(report_script, JOSTLE_SOURCE_DIR "/results/report/report.js")
JOSTLE_EMBED(plotly_script, JOSTLE_PLOTLY)

namespace jostle {

namespace {

// A point of a scan has a dozen metrics, and the page shows few of each one's figures.
Json trimmed(Json runs) {
  for (Json& summary : runs) {
    for (Json& point : summary.at("points")) {
      point.erase("top1_by_class");
      if (!point.contains("metrics")) continue;
      for (Json& metric : point["metrics"]) {
        if (!metric.contains("interval"))
          metric["interval"] = Json(metric["quantiles"][2]["interval"]);
        for (Json& quantile : metric["quantiles"]) quantile = Json(quantile["value"]);
      }
    }
  }
  return runs;
}

}  // namespace

void write_report(const Json& runs, const std::filesystem::path& path) {
  write_atomically(path, [&](std::ostream& out) {
    out << report_page << "<script>" << plotly_script
        << "</script>\n<script id=\"runs\" type=\"application/json\">";
    // No name from a user's file can then end the element.
    for (const char letter : json_text(trimmed(runs)))
      letter == '<' ? out << "\\u003c" : out << letter;
    out << "</script>\n<script>" << report_script << "</script>\n";
  });
}

}  // namespace jostle
