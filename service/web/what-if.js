// A prediction for one row, which follows its inputs as they change.

import { Panel, panel } from "./action.js";
import { h, note, options } from "./dom.js";
import { interval, level, number } from "./format.js";
import { onSubmit } from "./forms.js";

const PAUSE_MILLISECONDS = 80;
// An effect curve names a variable's range or levels, but costs a pass over the rows for each of its points.
const MOST_WORK_FOR_HINTS = 50_000_000;
const STATUSES = {
  missing: "A value is missing.",
  unknown_level: "The model has not seen this level.",
  extrapolated: "This lies outside the range that a spline or polynomial was fitted on.",
  separated: "Rows like this one are separated, so the mean is at its limit.",
  non_estimable: "The data cannot tell the mean for this combination.",
  out_of_range: "The model gives no valid mean for these values.",
};

export function whatIf({ model, dataset, family }) {
  return panel("Finding the range of each variable", async (api) => {
    const { exposure, trials, offset } = model.request;
    const usual = new Map([
      [exposure, 1],
      [trials, 1],
      [offset, 0],
    ]);
    const fields = [];
    for (const input of model.inputs) {
      const points = 2 + model.coefficients.filter(({ term }) => term.includes(input.name)).length;
      const isHinted = !usual.has(input.name) && dataset.n_rows * points <= MOST_WORK_FOR_HINTS;
      fields.push(field(input, isHinted ? await curveOf(api, model, input) : null, usual.get(input.name)));
    }
    api.commands.length = 0; // The prediction is the action here, and shows its own command.
    return predictor(model, family, fields);
  });
}

async function curveOf(api, model, { name }) {
  try {
    return await api.post(`v1/models/${model.id}/effect-curve`, { variable: name, n_points: 2 });
  } catch (error) {
    if (error.status === 422 || error.status === 413) return null; // A plain field will do.
    throw error;
  }
}

// A bare name, such as "append", would hide the form's method of that name.
const controlName = (column) => `column:${column}`;

function field({ name: column, type }, curve, value) {
  const name = controlName(column);
  const labelled = (control, slider) => ({
    column,
    type,
    control,
    element: h("label.wide", {}, column, control, slider),
  });
  if (type === "boolean") return labelled(h("select", { name }, options(["false", "true"])));
  if (curve?.type === "text") return labelled(h("select", { name }, options(curve.points.map((point) => point.level))));
  if (type !== "number")
    return labelled(h("input", { name, value: curve?.points[0].level, placeholder: type === "date" && "2024-12-31" }));
  const control = h("input", { name, type: "number", step: "any", value });
  const [low, high] = (curve?.points ?? []).map((point) => point.value);
  if (!(high > low)) return labelled(Object.assign(control, { value: low ?? value ?? "" }));
  const power = Math.floor(Math.log10(high - low)) - 1;
  const isWhole = Number.isInteger(low) && Number.isInteger(high);
  const step = Number(`1e${isWhole ? Math.max(0, power - 1) : power - 1}`);
  const onStep = (edge, round) => Number((round(edge / step) * step).toPrecision(14));
  const slider = h("input", {
    type: "range",
    min: onStep(low, Math.ceil),
    max: onStep(high, Math.floor),
    step,
    "aria-label": `${column}, slider`,
  });
  control.value = slider.value = onStep((low + high) / 2, Math.round);
  slider.addEventListener("input", () => (control.value = slider.value));
  control.addEventListener("input", () => (slider.value = control.value));
  return labelled(control, slider);
}

function cell({ type, control }) {
  if (type === "boolean") return control.value === "true";
  // An id past 2^53 would round as a number, and the service reads text by the model's types.
  const isExact = type === "number" && (control.type === "number" || String(Number(control.value)) === control.value);
  return isExact ? Number(control.value) : control.value;
}

function predictor(model, family, fields) {
  const form = h(
    "form",
    { "aria-label": "Values to predict at" },
    h(
      "div.fields",
      {},
      fields.map(({ element }) => element),
    ),
  );
  const answer = new Panel();
  const isProbability = family.mean_range.upper === 1;
  const title = !isProbability
    ? "Predicted mean"
    : model.event_level == null
      ? "Probability"
      : `Probability of “${model.event_level}”`;
  const digits = isProbability ? 3 : 4;
  let pause;

  async function predict(api) {
    if (fields.some(({ control }) => control.value === ""))
      return h("p.muted", {}, "Give every variable a value to see the prediction.");
    const row = Object.fromEntries(fields.map((one) => [one.column, cell(one)]));
    const bounds = model.shrinkage ? {} : { interval: "confidence", confidence_level: model.request.confidence_level };
    const reply = await api.post(`v1/models/${model.id}/predict`, { rows: [row], ...bounds });
    const [status] = reply.status;
    return [
      h(
        "div.answer",
        { role: "status" },
        h("p", {}, title),
        h("p.value", {}, number(reply.mean[0], digits)),
        reply.lower &&
          h(
            "p.muted",
            {},
            `${level(model)} confidence interval: ${interval({ lower: reply.lower[0], upper: reply.upper[0] }, digits)}`,
          ),
        h("p.muted", {}, `Linear predictor: ${number(reply.linear_predictor[0])}`),
      ),
      status !== "ok" && note("warning", null, STATUSES[status]),
    ];
  }

  const load = () => answer.load("Predicting", predict, { form, blame: (error) => controlName(error.column) });
  onSubmit(form, load);
  form.addEventListener("input", () => {
    clearTimeout(pause);
    pause = setTimeout(load, PAUSE_MILLISECONDS);
  });
  return h("div.grid", {}, form, load());
}
