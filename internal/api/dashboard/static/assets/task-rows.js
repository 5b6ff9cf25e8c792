// A task in one row of a panel.

import { toTask } from "./address.js";
import { count, firstLine, gist } from "./format.js";
import { choicesFor, taskMenu } from "./task-actions.js";
import { age, agentLink, body, dotted, moreButton, title } from "./widgets.js";

/** @param {Task} task */
export const nameOf = (task) => firstLine(task.description) || task.id;

/** @type {(scene: Scene, task: Task) => Child} */
export const taskButton = ({ canAct }, task) => canAct && choicesFor(task).length > 0 &&
  moreButton(`task ${task.id}`, () => taskMenu(task));

/** @param {Task} task */
export const assignee = ({ assigned_to: queue }) => (!queue || queue.toLowerCase() === "any" ? "anyone" : agentLink(queue));

/**
 * Whose it is, or whose it will be.
 * @param {Task} task
 */
export const whose = (task) => agentLink(task.claimed_by) || ["for ", assignee(task)];

/** @param {Task} task */
export const remarks = ({ status, step, priority, attempts }) => [
  status === "in_progress" && step && `step: ${step}`,
  status === "pending" && priority !== "normal" && priority,
  attempts > 0 && `${count(attempts, "attempt")} used`,
];

/** @type {(scene: Scene, task: Task) => [Tone, ...Child[]]} */
export const taskCells = (scene, task) => [
  "neutral",
  body([title(toTask(task.id), nameOf(task)), age(task.completed_at ?? task.claimed_at ?? task.created_at, scene.now)],
    dotted(task.id, whose(task), ...remarks(task)),
    task.status === "failed" && gist(task.error_message ?? "")),
  taskButton(scene, task),
];
