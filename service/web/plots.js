// Draws the API's Vega-Lite specs at the width that the page has for them.

import { h, loadScript } from "./dom.js";
import { number } from "./format.js";

const style = getComputedStyle(document.documentElement);
const [font, muted, rule] = ["--sans", "--muted", "--rule"].map((name) => style.getPropertyValue(name));
const TEXT = { labelColor: muted, labelFontSize: 11, titleColor: muted, titleFontSize: 12, titleFontWeight: 500 };
const COLOURS = [
  "#245a7d",
  "#d1495b",
  "#2a9d8f",
  "#dd9a22",
  "#7b5ea7",
  "#6c757d",
  "#5fa8d3",
  "#a0522d",
  "#7a9a2e",
  "#d97fb5",
  "#1d252c",
  "#e8743b",
];
let loading;

async function loadVega() {
  for (const name of ["vega5", "vega-lite5", "vega-embed6"]) await loadScript(`assets/vega/${name}.js`);
}

/** Takes the promise of a reply. The title becomes a caption, which can wrap. */
export async function plot(reply) {
  const [{ spec }] = await Promise.all([reply, (loading ??= loadVega())]);
  const { $schema, title, ...chart } = spec;
  const canvas = h("div");
  let [width, drawing] = [0, Promise.resolve()];
  new ResizeObserver(() => {
    if (!canvas.clientWidth || canvas.clientWidth === width) return;
    width = canvas.clientWidth;
    drawing = drawing.then((earlier) => {
      earlier?.finalize();
      return draw(canvas, chart, width);
    });
  }).observe(canvas);
  return h(
    "figure.plot",
    {},
    h("figcaption", {}, h("strong", {}, title.text), h("span.muted", {}, title.subtitle)),
    canvas,
  );
}

function draw(canvas, chart, width) {
  const axis = {
    ...TEXT,
    gridColor: "#efeeea",
    domainColor: rule,
    tickColor: rule,
    titlePadding: 8,
    labelLimit: width / 3,
  };
  const config = {
    ...chart.config,
    font,
    axis,
    axisQuantitative: { tickCount: Math.min(8, Math.round(width / 80)) },
    legend: { ...TEXT, title: null, orient: "bottom", columns: Math.floor(width / 100) },
    range: { category: COLOURS },
  };
  const height = width < 500 && chart.height === 300 ? 230 : chart.height;
  const sized = { ...chart, config, width, height, padding: 0, autosize: { type: "fit-x", contains: "padding" } };
  // `ast` interprets expressions, where Vega would compile them against the Content-Security-Policy.
  return vegaEmbed(canvas, sized, {
    mode: "vega-lite",
    ast: true,
    renderer: "svg",
    actions: false,
    defaultStyle: false,
    tooltip: explain,
  });
}

function explain(_handler, event, _item, datum) {
  const lines = Object.entries(datum ?? {}).map(
    ([name, value]) => `${name}: ${typeof value === "number" ? number(value) : value}`,
  );
  event.target.closest("figure").title = lines.join("\n");
}
