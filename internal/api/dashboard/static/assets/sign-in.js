// The form that asks for a token.

import { hasToken, setToken } from "./api.js";
import { byId, patch } from "./dom.js";
import { sheet } from "./sheet.js";

const input = /** @type {HTMLInputElement} */ (byId("token"));
let tries = 0;

/** @param {string} token */
export function useToken(token) {
  setToken(token);
  input.value = "";
  tries = token ? tries + 1 : 0;
  document.dispatchEvent(new Event("token"));
}

/**
 * @param {boolean} unauthorized
 * @param {boolean} answered false while a token is being tried
 */
export function askForToken(unauthorized, answered) {
  const form = byId("sign-in");
  const needed = answered ? unauthorized : !form.hidden;
  const refused = unauthorized && hasToken() && tries > 0;
  patch(byId("token-error"), refused && (tries === 1 ? "That token was refused." : `That token was refused too (try ${tries}).`));
  input.ariaInvalid = String(refused);
  if (form.hidden !== needed) return;
  form.hidden = !needed;
  if (needed) {
    sheet.close();
    input.focus();
  } else {
    tries = 0;
  }
}

byId("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  useToken(input.value.trim());
});
