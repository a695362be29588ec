// Connects to the service, and shows the page that the address names.

import { Action } from "./action.js";
import { startDerivations } from "./derivations.js";
import { byId, fill } from "./dom.js";
import { startFit } from "./fit.js";
import { startLinks } from "./links.js";

const PAGES = { fit: startFit, links: startLinks, derivations: startDerivations };
const started = new Set();

function route(catalogue) {
  const current = Object.keys(PAGES).find((name) => location.hash === `#${name}`) ?? "fit";
  for (const name of Object.keys(PAGES)) {
    byId(`page-${name}`).hidden = name !== current;
    document.querySelector(`nav a[href="#${name}"]`).ariaCurrent = name === current ? "page" : null;
  }
  if (!started.has(current)) PAGES[current](catalogue);
  started.add(current);
}

const connecting = new Action();
fill(byId("connecting"), connecting.status);
connecting.run({
  label: "Connecting",
  work: (api) => Promise.all([api.get("v1/families"), api.get("v1/links")]),
  show([{ families }, { links }]) {
    const catalogue = { families: families.filter((family) => !family.synonym_of), links };
    fill(byId("connecting"));
    addEventListener("hashchange", () => route(catalogue));
    route(catalogue);
  },
});
