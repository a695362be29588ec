// Forms whose controls are named after the request's fields, with dots for nesting.

import { Problem } from "./api.js";
import { h, newId } from "./dom.js";

export const splitList = (text) => text.split(/[\s,]+/).filter(Boolean);

/** The request that the filled-in controls stand for. */
export function readForm(form) {
  const request = {};
  for (const control of form.querySelectorAll("[name]:enabled:not([type=checkbox])")) {
    if (!control.value.trim()) continue;
    const [outer, inner] = control.name.split(".");
    if (inner) (request[outer] ??= {})[inner] = valueOf(control);
    else request[outer] = valueOf(control);
  }
  return request;
}

function valueOf(control) {
  if (control.type === "number") return control.valueAsNumber;
  if (!("numbers" in control.dataset)) return control.tagName === "SELECT" ? control.value : control.value.trim();
  const numbers = splitList(control.value).map(Number);
  if (numbers.every(Number.isFinite)) return numbers;
  throw new Problem({ field: control.name, detail: "Give numbers, separated by commas." });
}

/** Shows a control, or hides it and leaves it out of the request. */
export function offer(control, isOffered) {
  control.disabled = control.closest("label").hidden = !isOffered;
}

/** Enter submits from a text area too: formulas are one line, however they wrap. */
export function onSubmit(form, submit) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    submit();
  });
  form.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || event.target.tagName !== "TEXTAREA") return;
    event.preventDefault();
    form.requestSubmit();
  });
}

/** Puts the message under the control for `field`, and says whether there is one. */
export function showFault(form, field, message) {
  const controls = [...form.querySelectorAll("[name]:enabled")];
  const control =
    controls.find(({ name }) => name === field) ??
    controls.find(({ name }) => name.split(".")[0] === field?.split(".")[0]);
  if (!control) return false;
  const fault = h("p.fault", { id: newId(), role: "alert", "data-beside": true }, message);
  const label = control.closest("label");
  control.closest("details")?.setAttribute("open", "");
  const { top } = label.getBoundingClientRect();
  const lastInRow = [...label.parentElement.children].findLast((other) => other.getBoundingClientRect().top === top);
  lastInRow.after(fault);
  control.ariaInvalid = "true";
  control.setAttribute("aria-describedby", fault.id);
  control.focus();
  return true;
}

export function clearFault(form) {
  form.querySelector("[data-beside]")?.remove();
  for (const control of form.querySelectorAll("[aria-invalid]")) {
    control.removeAttribute("aria-invalid");
    control.removeAttribute("aria-describedby");
  }
}
