// Link curves beside their formulas.

import { Panel } from "./action.js";
import { byId, definitions, fill, h } from "./dom.js";
import { words } from "./format.js";
import { offer, onSubmit, readForm } from "./forms.js";
import { displayed, loadMaths } from "./maths.js";
import { plot } from "./plots.js";

const FIRST = ["logit", "probit", "cloglog"];

export function startLinks({ links }) {
  const form = byId("links-form");
  const [curves, formulas] = [new Panel(), new Panel()];
  const choice = ({ name }) =>
    h(
      "label",
      {},
      h("input", { type: "checkbox", name: "links", value: name, checked: FIRST.includes(name) }),
      words(name),
    );
  const group = (title, members) =>
    h("fieldset", {}, h("legend", {}, title), h("div.choices", {}, members.map(choice)));
  const isForProbability = (link) => link.mean_range.upper === 1;

  // The service names all of a link's options as one field, so its words decide among them.
  function blame({ status, message }) {
    const [cause] = message.split(". ");
    return status === 422 ? ["exponent", "shapes", "distribution"].find((name) => cause.includes(name)) : undefined;
  }

  function draw() {
    const names = new FormData(form).getAll("links");
    const chosen = names.map((name) => links.find((link) => link.name === name));
    for (const control of form.querySelectorAll(".fields input"))
      offer(
        control,
        chosen.some((link) => link.options.includes(control.name)),
      );
    if (!form.reportValidity()) return;
    const work = async (api) =>
      names.length
        ? plot(api.get("v1/plots/links", { links: names, ...readForm(form) }))
        : h("p.note", {}, "Choose a link to see its curve.");
    curves.load("Drawing", work, { form, blame });
    formulas.load("Typesetting", () => loadMaths().then(() => chosen.map(entry)));
  }

  fill(
    byId("link-choices"),
    group("For a probability", links.filter(isForProbability)),
    group(
      "For other means",
      links.filter((link) => !isForProbability(link)),
    ),
  );
  fill(byId("link-curves"), curves.element);
  fill(byId("link-formulas"), formulas.element);
  form.addEventListener("change", draw);
  onSubmit(form, draw);
  draw();
}

function entry(link) {
  const canonical =
    link.canonical_for.length > 0 &&
    h("span.badge", {}, `canonical for ${link.canonical_for.map(words).join(" and ")}`);
  return h(
    "article.link-entry",
    {},
    h("h2", {}, words(link.name), " ", canonical),
    definitions("formulas", [
      ["Link", displayed(`\\eta = ${link.link.latex}`)],
      ["Inverse", displayed(`\\mu = ${link.inverse.latex}`)],
      ["Slope", displayed(`\\frac{d\\mu}{d\\eta} = ${link.derivative.latex}`)],
    ]),
    h("p", {}, link.interpretation),
    h("p.muted", {}, `Tails: ${link.tails}`),
  );
}
