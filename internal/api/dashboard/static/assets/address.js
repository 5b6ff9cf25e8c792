// The address says all that is shown, so that it can be pasted, reloaded and gone back to. Alerts link to it too.

import { path, query } from "./api.js";

/** @returns {Address} */
export function here() {
  const [, section = "", name = "", search = ""] = /^#\/([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  return { section, name: decoded(name), query: Object.fromEntries(new URLSearchParams(search)) };
}

/** @param {string} name */
function decoded(name) {
  try {
    return decodeURIComponent(name);
  } catch {
    return name; // a chat may have decoded it already
  }
}

/** @param {string} name */
export const toAgent = (name) => path`#/agents/${name}`;

/** @param {string} id */
export const toTask = (id) => path`#/tasks/${id}`;

/** @type {(section: string, filters?: Query) => string} */
export const toList = (section, filters = {}) => `#/${section}${query(filters)}`;

/** @param {string} queue */
export const toQueue = (queue) => toList("tasks", { status: "pending", assigned_to: queue });

/**
 * Returns the page of what a problem or an event is about, if it has one.
 * @param {{agent?: string, task?: string}} told
 */
export const toSubject = ({ agent, task }) => (task ? toTask(task) : agent && toAgent(agent));
