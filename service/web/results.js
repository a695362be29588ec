// A fitted model: its figures, and a tab for each question that follows.

import { Panel, panel } from "./action.js";
import { definitions, fill, h, note, options, table, tabs, warnings } from "./dom.js";
import { count, fixed, interval, level, number, percent, pValue, sentence, words } from "./format.js";
import { plot } from "./plots.js";
import { whatIf } from "./what-if.js";

const LONG_WORK_CELLS = 500_000;
let openTab;

/** Work that may take long goes through a job, so that it shows its progress. */
export function callFor(api, dataset, path, operation, request) {
  const isLong = dataset.n_rows * dataset.columns.length >= LONG_WORK_CELLS || request.penalty || request.intervals;
  return isLong ? api.postAsJob(path, operation, request) : api.post(path, request);
}

/** `fit` holds the `dataset`, the `request` as sent, the `model` and its `family`. */
export function results(fit) {
  const { model, family } = fit;
  const event = model.event_level != null && `the event is “${model.event_level}”`;
  const facts = [
    `${family.title} family`,
    `${words(model.request.link)} link`,
    event,
    count(model.iterations, "iteration"),
  ];
  const builders = {
    Coefficients: () => coefficients(fit),
    Effects: () => effects(fit),
    Diagnostics: () => diagnostics(fit),
    "Compare links": () => linkComparison(fit),
    "What if": () => whatIf(fit),
  };
  return [
    h("h1.code", {}, model.request.formula),
    h("p.lead", { role: "status" }, facts.filter(Boolean).join(" · ")),
    figures(fit),
    warnings(model.warnings),
    tabs(builders, openTab, (name) => (openTab = name)),
  ];
}

function figures({ model, family }) {
  const given = (value, format) => (value == null ? null : format(value));
  const large = (value) => (Math.abs(value) >= 100 && Math.abs(value) < 1e9 ? fixed(value, 1) : number(value));
  return definitions("figures", [
    ["Observations", fixed(model.n_obs, 0)],
    ["Deviance", given(model.deviance, large)],
    ["Null deviance", given(model.null_deviance, large)],
    ["Residual df", fixed(model.df_residual, 0)],
    ["AIC", given(model.aic, large)],
    ["BIC", given(model.bic, large)],
    ["Dispersion", family.dispersion === "estimated" && number(model.dispersion)],
    ["Theta", given(model.theta, number)],
    ["Variance power", given(model.variance_power, number)],
    ["Penalty strength", given(model.shrinkage?.strength, number)],
  ]);
}

function coefficients({ model }) {
  const rows = model.coefficients;
  const label = rows.findLast((row) => row.ratio)?.ratio.label;
  const hasErrors = rows.some((row) => row.std_error != null);
  const estimate = (row) =>
    row.status === "estimated" ? number(row.estimate) : ({ 1: "+∞", "-1": "−∞" }[row.direction] ?? row.status);
  return [
    table("Coefficients", rows, [
      ["Term", (row) => row.name],
      ["Estimate", estimate],
      hasErrors && ["Std. error", (row) => number(row.std_error)],
      hasErrors && [`${level(model)} interval`, interval],
      hasErrors && ["p-value", (row) => pValue(row.p_value)],
      label && [sentence(label), (row) => number(row.ratio?.label === label ? row.ratio.estimate : null)],
    ]),
    panel("Drawing", (api) => plot(api.get(`v1/models/${model.id}/plots/coefficients`))),
  ];
}

/** A choice among the model's predictors, over what `work` gives for the chosen one. */
function byVariable({ model }, work) {
  const { exposure, offset, trials } = model.request;
  const names = model.inputs.map(({ name }) => name).filter((name) => ![exposure, offset, trials].includes(name));
  if (!names.length) return h("p.muted", {}, "This model has no predictors to draw.");
  const chosen = new Panel();
  const load = () => chosen.load("Drawing", (api) => work(api, select.value));
  const select = h("select", { change: load }, options(names));
  return [h("label.picker", {}, "Variable", select), load()];
}

function effects(fit) {
  const path = `v1/models/${fit.model.id}`;
  return byVariable(fit, (api, variable) =>
    Promise.all([
      plot(api.post(`${path}/plots/effect`, { variable })),
      api.post(`${path}/effects`, { variables: [variable] }).then((reply) => [
        h("h2", {}, "Average change in the mean"),
        table("Average effects", reply.effects, [
          [
            "Change",
            (row) =>
              row.level == null
                ? `${row.variable}, per unit`
                : `${row.variable}: ${row.level} against ${row.reference}`,
          ],
          ["Estimate", (row) => (row.status === "ok" ? number(row.estimate) : words(row.status))],
          ["Std. error", (row) => number(row.std_error)],
          [`${level(fit.model)} interval`, interval],
          ["p-value", (row) => pValue(row.p_value)],
        ]),
        warnings(reply.warnings),
      ]),
    ]),
  );
}

function diagnostics({ model }) {
  const path = `v1/models/${model.id}`;
  const findings = async (api) =>
    Object.entries(await api.get(`${path}/diagnostics`)).map(([name, check]) =>
      note(check.finding, `${sentence(name)}.`, check.message),
    );
  const drawn = (name) => panel("Drawing", (api) => plot(api.get(`${path}/plots/${name}`)));
  return [panel("Checking the fit", findings), h("div.grid", {}, ["residuals", "qq", "calibration"].map(drawn))];
}

function linkComparison(fit) {
  const { dataset, request } = fit;
  const curves = h("div");
  const draw = (api, choice) => plot(api.post("v1/link-comparisons/plot", { ...request, ...choice }));
  const ranking = panel("Fitting under every link", async (api) => {
    const reply = await callFor(api, dataset, "v1/link-comparisons", "compare_links", request);
    const reasons = h(
      "ul",
      {},
      reply.reasons.map((reason) => h("li", {}, reason)),
    );
    const hasAic = reply.fits.some((row) => row.aic != null);
    const links = reply.fits.map((row) => row.link);
    // Only now, when the fits are in the cache.
    if (links.length > 1)
      fill(
        curves,
        byVariable(fit, (api, variable) => draw(api, { links, variable })),
      );
    return [
      reply.verdict === "robust"
        ? note("ok", "Robust: the conclusions do not depend on the link.", reasons)
        : note("warning", "Fragile: the conclusions depend on the link.", reasons),
      table("Links", reply.fits, [
        ["Link, best first", (row) => [row.link, !row.plausible && h("span.badge.warning", {}, "ruled out")]],
        ["Deviance", (row) => fixed(row.deviance, 2)],
        hasAic && ["AIC", (row) => fixed(row.aic, 2)],
        hasAic && ["Behind the best", (row) => fixed(row.delta_aic, 2)],
        hasAic && ["Weight", (row) => percent(row.weight)],
        ["Largest gap", (row) => number(row.gaps.largest, 2)],
        ["Link test, p", (row) => pValue(row.link_test?.p_value)],
      ]),
      reply.failed.map(({ link, detail }) => note("not_applicable", `No fit under ${link}.`, detail)),
      warnings(reply.warnings),
    ];
  });
  return [ranking, curves];
}
