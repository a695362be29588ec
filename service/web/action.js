// What surrounds every call: progress, cancelling, the error beside its field, and the curl command.

import { Client } from "./api.js";
import { button, fill, h } from "./dom.js";
import { clearFault, showFault } from "./forms.js";
import { askForKey } from "./key.js";

export class Action {
  status = h("div");
  commands = h("details", { hidden: true });
  #running;

  /** A new run replaces one that is under way. `work` takes a `Client`, and `show` takes what it gives. */
  async run({ label, work, show, form, blame, dims }) {
    this.cancel();
    const running = (this.#running = new AbortController());
    const progress = h("span", { role: "status" }, label);
    const clock = h("span");
    const started = Date.now();
    const ticking = setInterval(() => (clock.textContent = `${Math.round((Date.now() - started) / 1000)} s`), 1000);
    const client = new Client(running.signal, (text) => (progress.textContent = text));
    const again = () => this.run({ label, work, show, form, blame, dims });
    if (form) clearFault(form);
    dims?.setAttribute("aria-busy", "true");
    fill(
      this.status,
      h(
        "div.waiting",
        {},
        progress,
        clock,
        button(".quiet", "Cancel", () => running.abort()),
      ),
    );
    try {
      const result = await work(client);
      running.signal.throwIfAborted();
      fill(this.status);
      show(result);
    } catch (error) {
      if (this.#running !== running) return;
      const retry = button(".quiet", "Try again", again);
      if (running.signal.aborted) fill(this.status, h("p.muted", {}, "Cancelled. ", retry));
      else if (form && [error.field, blame?.(error)].some((field) => showFault(form, field, error.message)))
        fill(this.status);
      else fill(this.status, h("p.fault", { role: "alert" }, error.message, " ", error.status !== 422 && retry));
      if (error.code === "unauthorized") askForKey(again);
    } finally {
      clearInterval(ticking);
      if (this.#running === running) {
        dims?.removeAttribute("aria-busy");
        this.commands.hidden = !client.commands.length;
        fill(this.commands, h("summary", {}, "As curl"), client.commands.map(command));
      }
    }
  }

  cancel() {
    this.#running?.abort();
  }
}

/** A part of the page that is filled from the API: `load` takes work that gives its contents. */
export class Panel {
  #action = new Action();
  #contents = h("div");
  #latest;
  element = h("div", {}, this.#contents, this.#action.status, this.#action.commands);

  load(label, work, { form, blame } = {}) {
    const dims = this.#contents;
    // What is left of an earlier answer must not pass for the answer to a request that failed.
    const guarded = (client) =>
      work(client).catch((error) => {
        if (this.#latest === guarded) fill(dims);
        throw error;
      });
    this.#latest = guarded;
    this.#action.run({ label, work: guarded, show: (nodes) => fill(dims, nodes), form, blame, dims });
    return this.element;
  }
}

export const panel = (label, work) => new Panel().load(label, work);

function command(text) {
  const shown = h("pre", {}, text);
  const copy = button(".quiet", "Copy", async () => {
    getSelection().selectAllChildren(shown);
    // Pages served over plain HTTP have no clipboard, and leave the copying to the keyboard.
    await navigator.clipboard?.writeText(text);
    copy.textContent = navigator.clipboard ? "Copied" : "Selected";
  });
  return h("div.command", {}, shown, copy);
}
