// What an operator can do to a task or a run. Each action names the status and the token that it was offered for.

import { call, path, query } from "./api.js";
import { firstLine } from "./format.js";
import { choose, confirm } from "./sheet.js";

/** @type {(task: Task, verb: string, done: string) => () => Promise<string>} */
const change = ({ id, status, token }, verb, done) => async () => {
  await call("POST", path`tasks/${id}/${verb}` + query({ if_status: status, if_token: token }));
  return `Task ${id} ${done}.`;
};

/** @type {(task: Task, label: string, hint: string, text: string, run: () => Promise<string>) => Choice} */
const asking = (task, label, hint, text, run) => ({
  label, hint, destructive: true,
  next: () => confirm({ title: `${label} task ${task.id}?`, text, label: `${label} the task`, destructive: true, run }),
});

/** @type {(run: {id: string, status: string}) => Choice} */
export const resetRun = ({ id }) => ({
  label: "Reset", hint: "The run ends, and its problem with it.",
  run: async () => {
    const { body } = await call("POST", path`runs/${id}/reset`); // which takes only a frozen run
    return `The run of ${body.agent} in ${body.project} is reset.`;
  },
});

/**
 * Returns what can be done to a task as it stands.
 * @type {(task: Task) => Choice[]}
 */
export function choicesFor(task) {
  const { status, claimed_by: holder = "Its owner" } = task;
  const queued = task.type !== "run";
  /** @type {[boolean, Choice][]} */
  const all = [
    [status === "timeout", resetRun(task)],
    [queued && (status === "failed" || status === "cancelled"),
      { label: "Retry", hint: "It is queued with a fresh set of attempts.", run: change(task, "retry", "is queued again") }],
    [queued && status === "in_progress",
      asking(task, "Release", "It goes back to its queue, with no attempt used.",
        `${holder} loses the claim, and whatever it has done since its last checkpoint.`,
        change(task, "release", "is back in its queue"))],
    [["pending", "in_progress", "failed"].includes(status),
      asking(task, "Cancel", "It ends, unfinished.", "It ends unfinished, and no result is accepted.",
        change(task, "cancel", "is cancelled"))],
  ];
  return all.filter(([applies]) => applies).map(([, choice]) => choice);
}

/** @param {Task} task */
export const taskMenu = (task) => choose(`Task ${task.id}`, firstLine(task.description), choicesFor(task));
