// The dialog that takes an API key.

import { key } from "./api.js";
import { byId } from "./dom.js";
import { clearFault, onSubmit, showFault } from "./forms.js";

const dialog = byId("key-dialog");
const form = byId("key-form");
const waiting = [];

/** Opens the dialog after a 401, and calls `retry` once there is a new key. */
export function askForKey(retry) {
  waiting.push(retry);
  open();
  if (key.get()) showFault(form, "key", "The service does not accept this key.");
}

function open() {
  clearFault(form);
  form.elements.key.value = key.get();
  if (!dialog.open) dialog.showModal();
}

byId("open-key").addEventListener("click", open);
byId("close-key").addEventListener("click", () => dialog.close());
onSubmit(form, () => {
  key.set(form.elements.key.value.trim());
  dialog.close();
  for (const retry of waiting.splice(0)) retry();
});
