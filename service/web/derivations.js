// From a density to its canonical link, one checked step at a time.

import { Panel } from "./action.js";
import { button, byId, definitions, fill, h, note, options, reveal } from "./dom.js";
import { clearFault, onSubmit, readForm, splitList } from "./forms.js";
import { displayed, loadMaths, prose } from "./maths.js";

export function startDerivations({ families, links }) {
  const [familyForm, densityForm, sheet] = ["family-form", "density-form", "derivation"].map(byId);
  const { family, link } = familyForm.elements;
  const shown = new Panel();
  const chosenFamily = () => families.find(({ name }) => name === family.value);

  function derive(form, title, call) {
    [familyForm, densityForm].forEach(clearFault);
    const work = async (api) => {
      const [reply] = await Promise.all([call(api), loadMaths()]);
      return [h("h1", {}, title), summary(reply), stepper(reply.steps)];
    };
    shown.load("Deriving, and checking each step", work, {
      form,
      blame: ({ status }) => (status === 422 ? "density" : undefined),
    });
  }

  function chooseFamily() {
    const plain = chosenFamily().links.filter((name) => !links.find((one) => one.name === name).options.length);
    fill(link, options(plain)).value = chosenFamily().default_link;
  }

  function deriveFamily() {
    const { name, title } = chosenFamily();
    derive(familyForm, `${title} family`, (api) => api.get(`v1/families/${name}/derivation`, { link: link.value }));
  }

  fill(sheet, shown.element);
  fill(
    family,
    families.map(({ name, title }) => h("option", { value: name }, title)),
  ).value = "binomial";
  family.addEventListener("change", chooseFamily);
  onSubmit(familyForm, () => {
    deriveFamily();
    reveal(sheet);
  });
  onSubmit(densityForm, () => {
    derive(densityForm, "Your density", (api) => api.post("v1/derivations", densityRequest(densityForm)));
    reveal(sheet);
  });
  chooseFamily();
  deriveFamily();
}

function densityRequest(form) {
  const { parameter_range: range = {}, support, constants = {}, ...rest } = readForm(form);
  const bound = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);
  const declared = (kind, lower) => splitList(constants[kind] ?? "").map((name) => [name, { kind, lower }]);
  const named = [...declared("real", 0), ...declared("integer", 1)];
  return {
    ...rest,
    parameter_range: [range[0] ?? null, range[1] ?? null],
    support: { kind: support.kind, lower: bound(support.lower), upper: bound(support.upper) },
    constants: named.length ? Object.fromEntries(named) : undefined,
  };
}

function summary(reply) {
  const equation = (left, formula) => formula && displayed(`${left} = ${formula.latex}`);
  const verdict = reply.link_verdict;
  return [
    definitions("formulas", [
      ["Canonical link", equation("g(\\mu)", reply.canonical_link)],
      ["Variance function", equation("V(\\mu)", reply.variance_function)],
      ["Natural parameter", equation("\\theta", reply.theta)],
      ["Cumulant function", equation("b(\\theta)", reply.b)],
    ]),
    verdict &&
      note(
        verdict.canonical ? "ok" : "info",
        verdict.canonical ? "Canonical." : "Not canonical.",
        prose(verdict.reason.latex),
      ),
    reply.notes.map((remark) => h("p.muted", {}, prose(remark.latex))),
  ];
}

function stepper(steps) {
  const list = h("ol.steps");
  const place = h("span.muted", { role: "status" });
  const back = button("", "Back", () => move(-1));
  const next = button(".primary", "Next step", () => move(1));
  const all = button("", "Show all", () => show(steps.length));

  function item({ section, rule, explanation_latex, latex, verified }, index) {
    return h(
      "li",
      {},
      section !== steps[index - 1]?.section && h("p.section", {}, section),
      h("h3", {}, rule, " ", h(`span.badge.${verified ? "ok" : "warning"}`, {}, verified ? "checked" : "not checked")),
      h("p", {}, prose(explanation_latex)),
      displayed(latex),
    );
  }

  function show(wanted) {
    const length = Math.max(1, Math.min(steps.length, wanted));
    while (list.children.length > length) list.lastChild.remove();
    while (list.children.length < length) list.append(item(steps[list.children.length], list.children.length));
    for (const step of list.children) step.ariaCurrent = step === list.lastChild ? "step" : null;
    place.textContent = `Step ${length} of ${steps.length}`;
    // Not `disabled`, which would take the keyboard's focus away at either end.
    back.ariaDisabled = String(length === 1);
    next.ariaDisabled = all.ariaDisabled = String(length === steps.length);
  }

  function move(by) {
    show(list.children.length + by);
    list.lastChild.scrollIntoView({ block: "nearest" });
  }

  const keydown = ({ key }) => (key === "ArrowRight" || key === "ArrowLeft") && move(key === "ArrowRight" ? 1 : -1);
  show(1);
  return [h("h2", {}, "The derivation"), list, h("div.buttons.stepper", { keydown }, next, back, place, all)];
}
