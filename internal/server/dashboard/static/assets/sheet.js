// The dialog in which an operator chooses and confirms. Updates never touch it.

import { byId, h } from "./dom.js";
import { message } from "./widgets.js";

const sheet = byId("sheet");
let toastTimer;

export function toast(text) {
  byId("toast").textContent = text;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast").replaceChildren(), 6000);
}

function button(attributes, label, onClick) {
  const element = h("button", { type: "button", ...attributes }, label);
  // The second half of a double click lands on whatever the first one brought up.
  element.addEventListener("click", (event) => event.detail < 2 && element.ariaDisabled !== "true" && onClick());
  return element;
}

function show(title, text, content, buttons) {
  sheet.replaceChildren(
    h("header", {}, h("h2", { id: "sheet-title", tabindex: -1 }, title), h("p", { class: "soft" }, message(text))),
    ...content,
    h("p", { role: "alert" }),
    h("footer", {}, buttons),
  );
  if (!sheet.open) sheet.showModal();
  // Nothing that acts has the focus at first, so a second Enter in haste does no harm.
  (sheet.querySelector("select") ?? byId("sheet-title")).focus();
}

const closeButton = (label) => button({}, label, () => sheet.close());

/** Runs an action, which returns the words for what it did, and shows how that went. */
export async function perform(run) {
  const alert = sheet.open && sheet.querySelector("[role=alert]");
  const buttons = sheet.querySelectorAll("[data-acts]");
  const stillShown = () => alert && alert.isConnected && sheet.open;
  for (const each of buttons) each.ariaDisabled = "true";
  try {
    toast(await run());
    if (stillShown()) sheet.close();
  } catch (failure) {
    const text = failure.code === "no_answer" ? `${failure.message} It may or may not have been done: look before you try again.` : failure.message;
    if (stillShown()) alert.replaceChildren(...message(text));
    else toast(text);
  }
  for (const each of buttons) each.ariaDisabled = null;
  document.dispatchEvent(new Event("acted"));
}

/** Offers choices. Each has a label, a hint, and either `run`, to act at once, or `next`, to ask more. */
export function choose(title, text, choices) {
  const buttons = choices.filter(Boolean).map(({ label, hint, destructive, run, next }) =>
    button({ "data-acts": true, class: destructive && "destructive" },
      [h("strong", {}, next ? `${label}…` : label), h("span", { class: "soft" }, hint)],
      next ?? (() => perform(run))));
  show(title, text, [h("div", { class: "choices" }, buttons)], [closeButton("Close")]);
}

/** Asks before running. `run` gets the field's value. */
export function confirm({ title, text, label, destructive, field, run }) {
  const go = button({ "data-acts": true, class: destructive ? "danger" : "primary" }, label, () => perform(() => run(field?.control.value)));
  show(title, text, field ? [h("label", {}, field.label, field.control)] : [], [closeButton("Go back"), go]);
}
