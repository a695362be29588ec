// Step two: the model's form.

import { Action } from "./action.js";
import { startData } from "./data.js";
import { byId, fill, h, options, reveal } from "./dom.js";
import { clearFault, offer, onSubmit, readForm } from "./forms.js";
import { callFor, results } from "./results.js";

const EXAMPLE = { formula: "bought ~ age + log(income) + region", family: "binomial" };

export function startFit({ families, links }) {
  const [form, sheet] = ["model-form", "results"].map(byId);
  const { formula, family, link } = form.elements;
  const welcome = sheet.firstElementChild;
  const fitting = new Action();
  let dataset;

  function offerOptions(group, names) {
    for (const control of form.querySelectorAll(`[name^="${group}."]`))
      offer(control, names.includes(control.name.split(".")[1]));
  }

  function chooseLink() {
    offerOptions("link_options", links.find(({ name }) => name === link.value).options);
  }

  function chooseFamily() {
    const chosen = families.find(({ name }) => name === family.value);
    fill(link, options(chosen.links)).value = chosen.default_link;
    fill(byId("family-use"), chosen.when_to_use);
    offerOptions("family_options", chosen.options);
    chooseLink();
  }

  function onRead(read) {
    dataset = read;
    fitting.cancel();
    clearFault(form);
    fill(byId("model-status"));
    fill(sheet, welcome);
    byId("model-fields").disabled = !dataset;
    if (!dataset) return;
    const names = dataset.columns.map(({ name }) => name);
    for (const select of form.querySelectorAll("[data-columns]")) {
      const kept = names.includes(select.value) ? select.value : "";
      fill(select, h("option", { value: "" }, "none"), options(names)).value = kept;
    }
  }

  function onPick(name) {
    const text = formula.value.trimEnd();
    const term = /^[A-Za-z][\w.]*$/.test(name) ? name : `\`${name.replace(/[\\`]/g, "\\$&")}\``;
    formula.value = !text ? `${term} ~ ` : `${text}${/[~+*:/(,-]$/.test(text) ? " " : " + "}${term}`;
  }

  function fit() {
    fill(byId("model-status"), fitting.status, fitting.commands);
    fitting.run({
      label: "Fitting",
      form,
      dims: sheet,
      blame: ({ code }) => ({ invalid_response: "family", ambiguous_levels: "letter_case" })[code],
      async work(api) {
        const request = { dataset_id: dataset.id, ...readForm(form) };
        return { request, dataset, model: await callFor(api, dataset, "v1/models", "fit", request) };
      },
      show(fitted) {
        fill(sheet, results({ ...fitted, family: families.find(({ name }) => name === fitted.model.request.family) }));
        reveal(sheet);
      },
    });
  }

  function useExample(then) {
    data.readExample(() => {
      form.reset();
      formula.value = EXAMPLE.formula;
      family.value = EXAMPLE.family;
      chooseFamily();
      then();
    });
  }

  const data = startData({ onRead, onPick });
  fill(
    family,
    families.map(({ name, title }) => h("option", { value: name }, title)),
  );
  chooseFamily();
  family.addEventListener("change", chooseFamily);
  link.addEventListener("change", chooseLink);
  onSubmit(form, fit);
  byId("use-example").addEventListener("click", () => useExample(() => formula.focus()));
  byId("fit-example").addEventListener("click", () =>
    useExample(() => {
      sheet.focus({ preventScroll: true });
      fit();
    }),
  );
}
