// Typesets the API's LaTeX. Wait for `loadMaths` first.

import { h, loadScript } from "./dom.js";

let loading;

export function loadMaths() {
  return (loading ??= new Promise((resolve, reject) => {
    // Only base and ams: the packages that can make links or set styles are never loaded.
    window.MathJax = {
      loader: { load: ["input/tex-base", "[tex]/ams", "output/svg", "a11y/assistive-mml"], failed: reject },
      tex: { packages: ["base", "ams"] },
      svg: { fontCache: "none" },
      startup: { typeset: false, pageReady: resolve },
    };
    loadScript("assets/mathjax/startup.js").catch(reject);
  }));
}

export const displayed = (latex) => h("div.maths", {}, MathJax.tex2svg(latex, { display: true }));

/** Words, with mathematics between dollar signs. */
export function prose(text) {
  return text.split("$").map((part, place) => (place % 2 ? MathJax.tex2svg(part, { display: false }) : part));
}
