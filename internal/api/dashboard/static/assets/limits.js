// How many rows each panel shows, so that the page stays small whatever the fleet's size.

const step = 50;
const most = 200;

/** @type {Map<string, number>} */
const added = new Map();

/** @type {(panel: string, usual: number) => number} */
export const limitOf = (panel, usual) => Math.min(most, usual + (added.get(panel) ?? 0));

/** @type {(panel: string, usual: number) => boolean} */
export const canGrow = (panel, usual) => limitOf(panel, usual) < most;

/** @param {string} panel */
export function grow(panel) {
  added.set(panel, (added.get(panel) ?? 0) + step);
  document.dispatchEvent(new Event("changed"));
}
