// A real Chromium, and the real program beside it. The caller gives both the environment of a scratch hub.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, join } from "node:path";

const require = createRequire(join(process.env.METACORE_INTEROP, "browser/"));
const PATIENCE_MS = 60_000;

/** Runs a command, and gives its JSON. */
export function metacore(...words) {
  const done = spawnSync(process.env.METACORE, [...words, "--json"], { encoding: "utf8" });
  assert.ok([0, 3].includes(done.status), `metacore ${words.join(" ")}: ${done.stderr}`);
  return JSON.parse(done.stdout);
}

export const sendEvent = (event) => spawnSync(process.env.METACORE, ["event"], { input: JSON.stringify(event) });

/** Runs a task whose implementer runs `commands`. */
export const implement = (title, commands, ...flags) =>
  metacore("run", `${title}\n\nimplementer: ${commands}`, ...flags);

/** Makes the file for which an agent awaits. */
export const allow = (name) => writeFileSync(join(process.env.OUT, name), "");

/** Gives `story` a page, and fails if the page logs an error, opens an alert or asks another server for anything. */
export async function withBrowser(story) {
  const folders = process.env.PATH.split(delimiter);
  const executablePath = folders.map((folder) => join(folder, "chromium")).find(existsSync);
  const args = ["--disable-gpu", "--disable-quic"];
  const browser = await require("playwright-core").chromium.launch({ executablePath, args });
  try {
    const context = await browser.newContext({ viewport: { width: 1360, height: 860 } });
    context.setDefaultTimeout(PATIENCE_MS);
    const page = await context.newPage();
    const faults = [];
    page.on("console", (said) => ["error", "warning"].includes(said.type()) && faults.push(said.text()));
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`an alert: ${dialog.message()}`) && dialog.dismiss());
    page.on(
      "request",
      (request) => /^(file:|http:\/\/127\.0\.0\.1:)/.test(request.url()) || faults.push(request.url()),
    );
    // Chromium logs each refusal and each lost connection, so a story names those that it causes.
    const expected = (await story(page)) ?? /(?!)/;
    assert.deepEqual(
      faults.filter((fault) => !expected.test(fault)),
      [],
    );
  } finally {
    await browser.close();
  }
}

export const live = (page) => page.locator('#connection[data-state="Live"]').waitFor({ state: "attached" });

export async function signIn(page, ...task) {
  await page.goto(metacore("open", ...task).url);
  await live(page);
}

export async function visit(page, path) {
  await page.goto(new URL(path, page.url()).href);
  await live(page);
}

export const sees = (page, selector, hasText) => page.locator(selector, { hasText }).first().waitFor();

/** The page has no serious finding of axe-core, and is no wider than the screen. */
export async function isAccessible(page) {
  if (await page.evaluate(() => !window.axe)) await page.evaluate(require("axe-core").source);
  const { violations, passes } = await page.evaluate(() => axe.run({ preload: false }));
  assert.ok(passes.length > 0);
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  const found = serious.flatMap(({ id, nodes }) => nodes.map((node) => `${id}: ${node.html} ${node.failureSummary}`));
  assert.deepEqual(found, [], page.url());
  assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${page.url()} is too wide`);
}

/** With SCREENSHOTS set to a folder, leaves a picture of the page there. */
export async function picture(page, name, options = {}) {
  const folder = process.env.SCREENSHOTS;
  if (folder) await page.screenshot({ path: join(folder, `${name}.png`), ...options });
}
