// An agent on the Vercel AI SDK, which streams. Its argument is the provider. It reads prompts as prompts.py does.
import { exec } from "node:child_process";
import { createInterface } from "node:readline";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, Output, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const model = process.argv[2] === "anthropic" ? anthropic("fake") : openai("fake");
const shell = tool({
  description: "Runs a command.",
  inputSchema: z.object({ command: z.string() }),
  execute: ({ command }): Promise<string> => new Promise((resolve) => exec(command, (_, stdout) => resolve(stdout))),
});

async function answer(prompt: string): Promise<string> {
  if (prompt.startsWith("Judge")) {
    const { output } = await generateText({ model, prompt, output: Output.object({ schema: z.object({ passed: z.boolean() }) }) });
    return `passed: ${output.passed}`;
  }
  let said = "";
  for await (const part of streamText({ model, prompt, tools: { shell }, stopWhen: stepCountIs(10_000) }).fullStream) {
    if (part.type === "error") throw part.error;
    if (part.type === "text-delta") said += part.text;
  }
  return said;
}

for await (const prompt of createInterface({ input: process.stdin })) {
  console.log(await answer(prompt).catch((error: Error) => `error: ${error.message.replaceAll("\n", " ")}`));
}
