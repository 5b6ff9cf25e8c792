// The dialog in which an operator chooses and confirms. Updates never touch it, so it stays about what was seen.

import { asFailure } from "./api.js";
import { byId, h } from "./dom.js";
import { button, message } from "./widgets.js";

export const sheet = /** @type {HTMLDialogElement} */ (byId("sheet"));
let toastTimer = 0;

/** @param {string} text */
export function toast(text) {
  byId("toast").replaceChildren(...message(text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 8000);
}

/** @type {(attributes: Attributes, label: Child, onClick: () => unknown) => Element} */
function sheetButton(attributes, label, onClick) {
  // The second half of a double click lands on whatever the first one brought up.
  const element = button(label, (event) => event.detail < 2 && element.ariaDisabled !== "true" && onClick(), attributes);
  return element;
}

/** @type {(title: string, text: Child, content: Child, buttons: Child) => void} */
function show(title, text, content, buttons) {
  sheet.replaceChildren(h("div", {},
    h("header", {}, h("h2", { id: "sheet-title", tabindex: -1 }, title), h("p", { class: "soft" }, text)),
    content,
    h("p", { role: "alert" }),
    h("footer", {}, buttons)));
  if (!sheet.open) sheet.showModal();
  // Nothing that acts has the focus at first, so a second Enter in haste does no harm.
  (sheet.querySelector("select") ?? byId("sheet-title")).focus();
}

/** @param {string} label */
const closeButton = (label) => sheetButton({}, label, () => sheet.close());

/**
 * Runs an action, which returns the words for what it did, and shows how that went.
 * @param {() => Promise<string | void>} run
 */
export async function perform(run) {
  const alert = sheet.open ? sheet.querySelector("[role=alert]") : null;
  const buttons = sheet.querySelectorAll("[data-acts]");
  const stillShown = () => alert?.isConnected && sheet.open;
  for (const each of buttons) each.ariaDisabled = "true";
  try {
    const done = await run();
    if (done) toast(done);
    if (stillShown()) sheet.close();
  } catch (error) {
    const failure = asFailure(error);
    const doubt = failure.code === "no_answer" ? " It may or may not have been done: look before you try again." : "";
    if (stillShown()) alert?.replaceChildren(...message(failure.message + doubt));
    else toast(failure.message + doubt);
  }
  for (const each of buttons) each.ariaDisabled = null;
  document.dispatchEvent(new Event("changed"));
}

/** @param {Choice} choice */
export const labelOf = ({ label, next }) => (next ? `${label}…` : label);

/** @param {Choice} choice */
export const take = ({ run, next }) => (run ? perform(run) : next?.());

/** @type {(title: string, text: string, choices: (Choice | false)[]) => void} */
export function choose(title, text, choices) {
  const buttons = choices.map((choice) => choice &&
    sheetButton({ "data-acts": true, class: choice.destructive && "destructive" },
      [h("strong", {}, labelOf(choice)), h("span", { class: "soft" }, choice.hint)], () => take(choice)));
  show(title, text, h("div", { class: "choices" }, buttons), closeButton("Close"));
}

/**
 * Asks before running. `run` gets the value of the option that was chosen, if there is a field.
 * @param {{
 *   title: string, text: string, label: string, destructive?: boolean,
 *   field?: {label: string, options: [value: string, text: string][]}, run: (value: string) => Promise<string>,
 * }} question
 */
export function confirm({ title, text, label, destructive, field, run }) {
  const go = () => perform(() => run(sheet.querySelector("select")?.value ?? ""));
  const options = field?.options.map(([value, name]) => h("option", { value }, name));
  show(title, text, field && h("label", {}, field.label, h("select", {}, options)),
    [closeButton("Go back"), sheetButton({ "data-acts": true, class: destructive ? "danger" : "primary" }, label, go)]);
}
