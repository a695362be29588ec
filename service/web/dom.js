// Building the page. Strings only ever become text nodes, so nothing from a file or a reply can become markup.

const FIRST_ROWS = 200;
let lastId = 0;

export const byId = (id) => document.getElementById(id);
export const newId = () => `e${++lastId}`;

/** `h("p.muted", {title: "…"}, "text", node, [nodes])`. A function is a listener; null and false are left out. */
export function h(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child != null && child !== false) element.append(child);
  return element;
}

export const button = (selector, label, click) => h(`button${selector}`, { type: "button", click }, label);
export const options = (values) => values.map((value) => h("option", { value }, value));
export const note = (kind, title, ...text) => h(`div.note.${kind}`, {}, title && h("strong", {}, title, " "), text);
export const warnings = (notices) => notices.map((notice) => note("warning", "Warning.", notice.message));

/** Pairs of a name and a value. Those without a value are left out. */
export function definitions(kind, pairs) {
  const given = pairs.filter(([, value]) => value != null && value !== false);
  return h(
    `dl.${kind}`,
    {},
    given.map(([name, value]) => h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );
}

/** Each column is a heading and a function from a row to its cell. */
export function table(label, rows, columns) {
  const shown = columns.filter(Boolean);
  const line = (row) =>
    h(
      "tr",
      {},
      shown.map(([, cell], place) => (place ? h("td", {}, cell(row)) : h("th", { scope: "row" }, cell(row)))),
    );
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      shown.map(([heading]) => h("th", { scope: "col" }, heading)),
    ),
  );
  const body = h("tbody", {}, rows.slice(0, FIRST_ROWS).map(line));
  const more = button(".quiet", `Show all ${rows.length.toLocaleString("en")} rows`, () => {
    fill(body, rows.map(line));
    more.remove();
  });
  return h("div.scrolls", {}, h("table", { "aria-label": label }, head, body), rows.length > FIRST_ROWS && more);
}

/** `builders` maps each tab's name to a function, which is called when the tab is first opened. */
export function tabs(builders, first, onOpen) {
  const names = Object.keys(builders);
  const panels = names.map((name) => h("div", { id: newId(), role: "tabpanel", "aria-label": name }));
  const buttons = names.map((name, place) =>
    h(
      "button",
      {
        type: "button",
        role: "tab",
        "aria-controls": panels[place].id,
        click: () => open(place),
        keydown: (event) => move(event, place),
      },
      name,
    ),
  );

  function open(chosen) {
    buttons.forEach((tab, place) => {
      tab.ariaSelected = String(place === chosen);
      tab.tabIndex = place === chosen ? 0 : -1;
      panels[place].hidden = place !== chosen;
    });
    if (!panels[chosen].hasChildNodes()) fill(panels[chosen], builders[names[chosen]]());
    onOpen(names[chosen]);
  }

  function move(event, place) {
    const next = { ArrowLeft: place - 1 + names.length, ArrowRight: place + 1, Home: 0, End: names.length - 1 }[
      event.key
    ];
    if (next === undefined) return;
    event.preventDefault();
    buttons[next % names.length].focus();
    open(next % names.length);
  }

  open(Math.max(0, names.indexOf(first)));
  return [h("div", { role: "tablist" }, buttons), panels];
}

/** On a narrow screen the answer is below the form, out of sight. */
export function reveal(element) {
  if (element.getBoundingClientRect().top > innerHeight / 2 || element.getBoundingClientRect().top < 0) {
    element.scrollIntoView({ block: "start" });
  }
}

export function loadScript(src) {
  return new Promise((resolve, reject) => {
    document.head.append(
      h("script", { src, load: resolve, error: () => reject(new Error(`${src} did not load. Reload the page.`)) }),
    );
  });
}
