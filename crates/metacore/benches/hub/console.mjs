// The console's timings in a real Chromium. It prints their medians as JSON, in milliseconds.

import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { implement, metacore, signIn, visit, withBrowser } from "../../tests/interop/console/browser.mjs";

const RUNS = 9;
const FILES = 20;

const median = (times) => times.toSorted((a, b) => a - b)[times.length >> 1];

function taskWithDiff(lines) {
  const folder = join(process.env.OUT, `code${lines}`);
  const line = (_, n) => `    if total_${n} > ${n}: return send("item ${n}", retries=3)  # line ${n}\n`;
  mkdirSync(folder);
  for (let file = 0; file < FILES; file++) {
    writeFileSync(join(folder, `m${file}.py`), Array.from({ length: lines / FILES }, line).join(""));
  }
  return implement(`Add ${lines} lines`, `cp -r ${folder} .`, "--files", "**", "--hitl").id;
}

/** From the start of the navigation until the whole page is there, a key has been answered, and that is painted. */
async function untilUsable(page, task) {
  const times = [];
  for (let run = 0; run < RUNS; run++) {
    await visit(page, "/dlq");
    await page.goto(new URL(`/tasks/${task}`, page.url()).href);
    await page.waitForFunction(() => document.querySelector(".file") !== null);
    await page.keyboard.press("j");
    const painted = () =>
      new Promise((resolve, reject) => {
        if (!document.activeElement.closest(".file")) reject(new Error("the key was not answered"));
        requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
      });
    times.push(await page.evaluate(painted));
  }
  return median(times);
}

/** A task is submitted from outside while the list of tasks is open. */
async function untilOnScreen(page) {
  const { token } = metacore("token", "create", "--role", "operator");
  const task = { repo: process.cwd(), branch: "b/{id}", prompt: "Wait", files: ["a"], worker: "external" };
  const [replies, shown] = [[], []];
  await visit(page, "/tasks");
  for (let run = 0; run < RUNS; run++) {
    await page.evaluate(() => {
      window.painted = new Promise((resolve) => {
        const changed = () => requestAnimationFrame(() => setTimeout(() => resolve(Date.now())));
        new MutationObserver(changed).observe(document.querySelector("#found ul"), { childList: true });
      });
    });
    const request = { method: "POST", headers: { authorization: `Bearer ${token}` }, body: JSON.stringify(task) };
    const began = Date.now();
    await fetch(new URL("/v1/tasks", page.url()), request);
    replies.push(Date.now() - began);
    shown.push((await page.evaluate(() => window.painted)) - began);
  }
  return { reply: median(replies), onScreen: median(shown) };
}

await withBrowser(async (page) => {
  const [large, small] = [20_000, 20].map(taskWithDiff);
  await signIn(page);
  const scriptBytes = await page.evaluate(() => {
    const scripts = performance.getEntriesByType("resource").filter((loaded) => loaded.initiatorType === "script");
    return scripts.reduce((sum, script) => sum + script.decodedBodySize, 0);
  });
  const diffs = { largeDiff: await untilUsable(page, large), smallDiff: await untilUsable(page, small) };
  console.log(JSON.stringify({ scriptBytes, ...diffs, ...(await untilOnScreen(page)) }));
});
