"use strict";

const COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7a5195", "#555555"];
const MOST_LINES = 24;
const MOST_BOXES = 60;
const MOST_ROWS = 10;
const HIGHER_IS_BETTER = new Set(["top1", "top5", "masked"]);

const runs = Object.entries(JSON.parse(document.getElementById("runs").textContent)).map(([name, summary]) => ({
  ...summary,
  name,
  points: summary.points.filter((point) => point.metrics),
}));
const first = runs[0];
const main = document.querySelector("main");

// Every string goes into the page as text. Plotly reads tags in labels, so those are escaped.
function add(parent, tag, text = "") {
  return Object.assign(parent.appendChild(document.createElement(tag)), { textContent: text });
}
const plain = (text) => String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
const quoted = (word) => (/^[\w./][\w./-]*$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

const finite = (value) => (typeof value === "number" ? value : null);
function shown(value) {
  if (typeof value !== "number") return String(value);
  const rounded = Number(value.toPrecision(4));
  return rounded !== 0 && Math.abs(rounded) < 1e-3 ? rounded.toExponential() : String(rounded);
}
const harm = (metric, value) => (finite(value) === null ? Number.MAX_VALUE : HIGHER_IS_BETTER.has(metric) ? -value : value);
const distinct = (values) => [...new Set(values)];
const isShare = (metric) => first.points.every((point) => !("nonfinite_trials" in point.metrics[metric]));
const centre = (point, metric, share) => finite(share ? point.metrics[metric].mean : point.metrics[metric].quantiles[2]);

function describe(run, point, leftOut = []) {
  const parts = Object.entries(point.values).filter(([key]) => !leftOut.includes(key));
  return [...(runs.length > 1 ? [run.name] : []), ...parts.map(([key, value]) => `${key} ${shown(value)}`)].join(", ");
}

function section(title, note) {
  add(main, "h2", title);
  add(main, "p", note);
}

function table(head, rows) {
  const element = add(main, "table");
  for (const [index, cells] of [head, ...rows].entries()) {
    const row = add(element, "tr");
    for (const cell of cells) add(row, index === 0 ? "th" : "td", cell);
  }
  return element;
}

function plot(id, traces, { xaxis, yaxis, ...layout }) {
  const axis = (given) => ({ automargin: true, zeroline: false, gridcolor: "#e9ecf0", exponentformat: "power", ...given });
  Plotly.newPlot(
    Object.assign(add(main, "div"), { id }),
    traces,
    { height: 420, margin: { t: 24, r: 16 }, colorway: COLOURS, xaxis: axis(xaxis), yaxis: axis(yaxis), ...layout },
    {
      responsive: true,
      displaylogo: false,
      modeBarButtons: [["toImage", "zoom2d", "resetScale2d"]],
      toImageButtonOptions: { format: "svg", filename: id },
    },
  );
}

function scaleOf(values) {
  if (values.some((value) => typeof value === "string")) return "category";
  const [least, most] = [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b ?? a), values[0]));
  return least > 0 && most / least >= 100 ? "log" : "linear";
}

function cleanLines(metric) {
  return distinct(runs.map((run) => finite(run.clean?.[metric])))
    .filter((level) => level !== null)
    .map((level) => ({
      type: "line", xref: "paper", x0: 0, x1: 1, y0: level, y1: level,
      line: { dash: "dot", width: 1.5, color: "#525e6e" },
      label: { text: "clean", textposition: "end", font: { size: 11 } },
    }));
}

// A line for each run and each combination of the other swept values, or bars where `key` is a name.
function curves(id, metric, key, among = () => true) {
  const share = isShare(metric);
  const lines = new Map();
  for (const run of runs.filter((other) => other.metrics.includes(metric))) {
    for (const point of run.points.filter(among)) {
      const name = describe(run, point, [key]);
      if (!lines.has(name)) lines.set(name, []);
      lines.get(name).push(point);
    }
  }
  const across = (point) => point.values[key] ?? "all trials";
  const type = scaleOf([...lines.values()].flat().map(across));
  const traces = [...lines].slice(0, MOST_LINES).map(([name, points]) => {
    if (type !== "category") points.sort((a, b) => across(a) - across(b));
    const y = points.map((point) => centre(point, metric, share));
    const reach = (end) => points.map((point, i) => finite(point.metrics[metric].interval[end]) === null ? null : Math.abs(point.metrics[metric].interval[end] - y[i]));
    return {
      name: plain(name),
      x: points.map((point) => (type === "category" ? plain(across(point)) : across(point))),
      y,
      type: type === "category" ? "bar" : "scatter",
      mode: "lines+markers",
      error_y: { type: "data", array: reach(1), arrayminus: reach(0), thickness: 1, width: 3 },
    };
  });
  const heights = traces.flatMap((trace) => trace.y).filter((value) => value !== null);
  plot(id, traces, {
    xaxis: { title: { text: plain(key ?? "") }, type },
    yaxis: { title: { text: `${share ? "mean" : "median"} ${metric}` }, type: share ? "linear" : scaleOf(heights), rangemode: "tozero" },
    shapes: cleanLines(metric),
    showlegend: lines.size > 1,
  });
  if (lines.size > MOST_LINES) add(main, "p", `The first ${MOST_LINES} of ${lines.size} lines.`);
}

const allPoints = (metric) =>
  runs.filter((run) => run.metrics.includes(metric)).flatMap((run) => run.points.map((point) => ({ run, point, scores: point.metrics[metric] })));
const worstFirst = (entries, metric, pick) => [...entries].sort((a, b) => harm(metric, pick(b.scores)) - harm(metric, pick(a.scores)));

function spread(metric) {
  let entries = allPoints(metric);
  const cut = entries.length > MOST_BOXES ? ` The ${MOST_BOXES} worst of ${entries.length} points.` : "";
  if (cut) entries = worstFirst(entries, metric, (scores) => scores.mean).slice(0, MOST_BOXES);
  section("Spread across trials", `Boxes hold the middle half, whiskers reach from 5% to 95%, and crosses mark the worst trial.${cut}`);
  const x = entries.map(({ run, point }) => plain(describe(run, point) || "all trials"));
  const quantile = (index) => entries.map(({ scores }) => finite(scores.quantiles[index]));
  plot("spread", [
    { type: "box", name: metric, x, lowerfence: quantile(0), q1: quantile(1), median: quantile(2), q3: quantile(3), upperfence: quantile(4) },
    { mode: "markers", name: "worst", x, y: entries.map(({ scores }) => finite(scores.worst.value)), marker: { symbol: "x" } },
  ], { xaxis: { type: "category" }, yaxis: { title: { text: metric } }, shapes: cleanLines(metric), showlegend: false, height: 480 });
}

function maps(metric) {
  const share = isShare(metric);
  const groups = new Map();
  for (const { run, point } of allPoints(metric).filter((entry) => "tensor" in entry.point.values && "bit" in entry.point.values)) {
    const name = describe(run, point, ["tensor", "bit"]);
    if (!groups.has(name)) groups.set(name, []);
    groups.get(name).push(point);
  }
  for (const [index, [name, points]] of [...groups].slice(0, MOST_ROWS).entries()) {
    section("Layer by bit", `${share ? "Mean" : "Median"} ${metric}; darker is worse. Bit 0 is the least significant. ${name}`);
    const y = points.map((point) => plain(point.values.tensor));
    plot(`map${index}`, [{
      type: "heatmap", x: points.map((point) => point.values.bit), y, z: points.map((point) => centre(point, metric, share)),
      colorscale: "YlGnBu", reversescale: !HIGHER_IS_BETTER.has(metric), xgap: 1, ygap: 1,
    }], {
      xaxis: { title: { text: "bit" }, type: "category", showgrid: false },
      yaxis: { type: "category", autorange: "reversed", showgrid: false },
      height: 120 + 20 * distinct(y).length,
    });
  }
}

function worstTrials(metric) {
  section("Worst trials", "The worst of each point. Its command writes the weights that it ran with.");
  const rows = worstFirst(allPoints(metric), metric, (scores) => scores.worst.value).slice(0, MOST_ROWS).map(({ run, point, scores }) => [
    describe(run, point) || "all trials",
    shown(scores.worst.value),
    `jostle replay ${quoted(run.name)} --point ${point.point} --trial ${scores.worst.trial} --weights worst.safetensors`,
  ]);
  table(["Point", metric, "Replay"], rows).className = "commands";
}

function provenance(run) {
  section("Provenance", run.name);
  const pairs = (object) => Object.entries(object).map(([key, value]) => `${key} ${value}`).join(", ");
  table(["What", "Was"], [
    ["Model", `${run.model.path} (${run.model.hash})`],
    ["Data", `${run.data.path} (${run.data.hash}), ${run.samples} samples`],
    ["Targets", pairs(run.targets)],
    ["Plan", pairs(run.plan)],
    ["Devices", run.devices.map((device) => device.name).join(", ")],
    ["Versions", pairs(run.versions)],
  ]);
  const study = add(main, "details");
  add(study, "summary", "Study");
  add(study, "pre", JSON.stringify(run.study, null, 2));
}

function draw(metric, key) {
  main.replaceChildren();
  if (first.points.length > 0) {
    maps(metric);
    section("Scores", "With 95% intervals over trials, for this data set. The camera button saves a figure as SVG.");
    curves("curves", metric, key);
    if (first.columns.includes("protection") && key !== "protection") {
      section("Protections", "Each on the same faults.");
      curves("protections", metric, "protection");
    }
    const nonfinite = first.points.reduce((sum, point) => sum + (point.metrics[metric].nonfinite_trials ?? 0), 0);
    if (nonfinite > 0) add(main, "p", `${metric} is not finite in ${nonfinite} trials, which rank as the worst and leave gaps.`);
    spread(metric);
    worstTrials(metric);
  }
  runs.forEach(provenance);
}

function chooser(parent, label, options, chosen) {
  const select = add(add(parent, "label", `${label} `), "select");
  for (const option of options) add(select, "option", option).value = option;
  select.value = chosen;
  select.parentElement.hidden = options.length < 2;
  return select;
}

const header = document.querySelector("header");
const trials = runs.flatMap((run) => run.points).reduce((sum, point) => sum + point.trials, 0);
add(header, "h1", runs.map((run) => run.name).join(" and "));
add(header, "p", `${trials.toLocaleString("en")} trials on ${first.samples.toLocaleString("en")} samples. Clean ${first.headline}: ${shown(first.clean?.[first.headline])}.`);
const numeric = first.columns.find((key) => typeof first.points[0]?.values[key] === "number");
const choosers = [chooser(header, "Metric", first.metrics, first.headline), chooser(header, "Against", first.columns, numeric ?? first.columns[0])];
const redraw = () => draw(choosers[0].value, choosers[1].value || undefined);
for (const select of choosers) select.addEventListener("change", redraw);
redraw();
