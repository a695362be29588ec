// Step one: send a file, and show how its columns were read.

import { Action } from "./action.js";
import { Problem } from "./api.js";
import { button, byId, fill, h, note, table } from "./dom.js";
import { count, fixed } from "./format.js";
import { onSubmit, readForm } from "./forms.js";

const EXAMPLE = "life-insurance.csv";

/** `onRead` gets each dataset, or null while there is none. `onPick` gets the name of a column that was clicked. */
export function startData({ onRead, onPick }) {
  const [form, zone, chooser] = ["data-form", "drop-zone", "file"].map(byId);
  const reading = new Action();
  let latest;

  /** `source` gives the file. */
  function read(source, then) {
    latest = source;
    onRead(null);
    fill(byId("columns"));
    reading.run({
      label: "Reading the file",
      form,
      async work(api) {
        const file = await source();
        zone.classList.add("filled");
        fill(byId("file-name"), file.name);
        fill(byId("file-facts"), count(file.size, "byte"));
        byId("reading-options").hidden = false;
        return api.upload("v1/datasets", readForm(form), file);
      },
      show(dataset) {
        fill(byId("file-facts"), `${count(dataset.n_rows, "row")}, ${count(dataset.columns.length, "column")}`);
        fill(byId("columns"), describe(dataset, onPick));
        onRead(dataset);
        then?.();
      },
    });
  }

  function readNew(source, then) {
    form.reset();
    read(source, then);
  }

  fill(byId("data-status"), reading.status);
  form.append(reading.commands);
  onSubmit(form, () => read(latest));
  byId("choose-file").addEventListener("click", () => chooser.click());
  chooser.addEventListener("change", () => {
    const [file] = chooser.files;
    if (file) readNew(() => file);
  });
  onDrop(zone, (file) => readNew(() => file));
  return { readExample: (then) => readNew(fetchExample, then) };
}

async function fetchExample() {
  const reply = await fetch(`assets/examples/${EXAMPLE}`);
  if (!reply.ok) throw new Problem(await reply.json());
  return new File([await reply.blob()], EXAMPLE);
}

/** Anywhere on the page, so that a near miss does not make the browser open the file instead. */
function onDrop(zone, take) {
  const hasFile = (event) => event.dataTransfer.types.includes("Files");
  addEventListener("dragover", (event) => {
    if (!hasFile(event)) return;
    event.preventDefault();
    zone.classList.add("over");
  });
  addEventListener("dragleave", () => zone.classList.remove("over"));
  addEventListener("drop", (event) => {
    if (!hasFile(event)) return;
    event.preventDefault();
    zone.classList.remove("over");
    location.hash = "fit";
    take(event.dataTransfer.files[0]);
  });
}

function describe({ columns, notes }, onPick) {
  const picker = ({ name }) =>
    Object.assign(
      button(".quiet", name, () => onPick(name)),
      { title: "Add to the formula" },
    );
  return [
    table("Columns", columns, [
      ["Column", picker],
      ["Read as", (column) => column.type],
      ["Missing", (column) => fixed(column.n_missing, 0)],
    ]),
    notes.length > 0 &&
      h(
        "div.scrolls",
        {},
        notes.map(({ message }) => note("info", null, message)),
      ),
  ];
}
