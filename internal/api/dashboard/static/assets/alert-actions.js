// Muting alerts, and ending a hold.

import { call, query } from "./api.js";
import { span } from "./format.js";
import { confirm, perform } from "./sheet.js";
import { tag } from "./widgets.js";

const muteSeconds = [15 * 60, 3600, 4 * 3600, 24 * 3600];

/** @param {string} subject empty for all */
export const alertsAbout = (subject) => (subject ? `Alerts about ${subject}` : "All alerts");

/** @type {(subject: string, seconds: number, seenUntil?: string) => Promise<Reply>} */
const setMute = (subject, seconds, seenUntil) =>
  call("POST", `mutes${query({ if_until: seenUntil })}`, { subject: subject || undefined, for_seconds: seconds });

/**
 * Marks what has a mute of its own, or its agent's.
 * @type {(overview: Overview, ...subjects: (string | undefined)[]) => Child}
 */
export const mutedTag = ({ mutes }, ...subjects) =>
  mutes.some(({ subject }) => subject && subjects.includes(subject)) && tag("neutral", "muted");

/** @param {string} subject empty for all */
export function mute(subject) {
  confirm({
    title: subject ? `Mute alerts about ${subject}?` : "Mute all alerts?", label: "Mute",
    text: "Webhooks are not told of new trouble. Recovery goes on, and this page shows everything.",
    field: { label: "For", options: muteSeconds.map((seconds) => [String(seconds), span(seconds)]) },
    run: async (seconds) => {
      const { body } = await setMute(subject, Number(seconds));
      return `${alertsAbout(subject)} are muted until ${new Date(body.until).toLocaleString()}.`;
    },
  });
}

/** @param {{subject: string, until: string}} seen */
export const unmute = ({ subject, until }) => perform(async () => {
  await setMute(subject, 0, until);
  return subject ? `The mute of alerts about ${subject} has ended.` : "The mute of all alerts has ended.";
});

/** @param {string} until */
export function endHold(until) {
  confirm({
    title: "End the hold?", label: "End the hold", destructive: true,
    text: "The next pass releases the silent agents' tasks and moves their roles. " +
      "If they are only cut off, their work will be done twice.",
    run: async () => {
      const { body } = await call("POST", `hold/end${query({ if_until: until })}`);
      return body.ended ? "The hold has ended." : "The hold had already ended.";
    },
  });
}
