// Every page of a hub that has seen some of everything: light, dark and on a phone.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";

import { implement, isAccessible, live, metacore, picture, sees, sendEvent, signIn, visit } from "./browser.mjs";

const LOOP = `start: implementer
fits: A change that an auditor may send back.
nodes:
  implementer: {agent: implementer, gates: [tests], next: {done: audit, stuck: needs-orchestrator}}
  audit: {agent: change-auditor, files: [], next: {pass: review, fail: implementer, again: audit}}
`;

const RETRY = `import time

MAX_TRIES = 5  # Enough for a restart.


def fetch(client, url):
    """Retries a server's error, and waits longer each time."""
    for attempt in range(MAX_TRIES):
        response = client.get(url, timeout=10)
        if response.status < 500:
            return response
        time.sleep(0.2 * 2**attempt)
    raise TimeoutError(f"{url} kept failing")
`;

const REROUTED = `Pin down adding zero

implementer: hand_off 'decision: reroute' 'situation: add() handles zero already' 'misfit: only a test is missing'
map-router: metacore reroute draft --map guard --node test-writer --situation 'add() handles zero' --misfit 'only a test is missing'
test-writer: echo 'check "zero and zero" "$(add 0 0)" 0' >tests/zero_test.sh; echo 'Wrote one test.'; hand_off 'summary: Added a test for zero.'
change-auditor: hand_off 'decision: pass'`;

function fillTheHub() {
  mkdirSync(".metacore/maps");
  writeFileSync(".metacore/maps/audited.yaml", LOOP);
  spawnSync("sh", ["-c", "git add . && git commit -qm maps"]);
  writeFileSync(join(process.env.OUT, "retry.py"), RETRY);
  writeFileSync(join(process.env.OUT, "prompt.md"), "Make the smallest change that works.\n");

  implement("Make add() add", "echo 'add() { echo $(($1 + $2)); }' >calc.sh", "--files", "calc.sh");
  metacore("label", "t1", "good");
  metacore("prompt", "canary", "implementer", join(process.env.OUT, "prompt.md"), "--percent", "50");
  metacore("run", REROUTED, "--files", "tests", "--hitl");
  const strays = `cp "$OUT/retry.py" .; echo RATE=2 >billing.sh; echo 'Be brief.' >AGENTS.md`;
  const fails = `echo 'check "retries five times" 4 5' >tests/retry_test.sh; hand_off 'summary: All tests pass.'`;
  implement("Retry failed requests with backoff", `${strays}; ${fails}`, "--files", "retry.py", "--files", "tests");

  // The first and the last pass alone, and fail together.
  metacore("queue", "pause");
  const queued = [
    ["Rename billing.sh", "mv billing.sh rates.sh"],
    ["Add a changelog", "echo 1.0 >CHANGES"],
    ["Test the rate", `! test -e rates.sh && echo 'check rate "$(cat billing.sh)" RATE=1' >tests/rate_test.sh`],
  ];
  for (const [title, commands] of queued) {
    const { id } = implement(title, commands, "--files", "**", "--hitl");
    metacore("approve", id);
  }
  metacore("queue", "resume");
  metacore("wait", "t4", "t5", "t6");
  metacore("label", "t5", "bad");
  metacore("queue", "pause");
  metacore("approve", implement("Document the rates", "echo rates >README", "--files", "README", "--hitl").id);
  implement("Move the parser to its own module", "echo Reading calc.sh; await never", "--files", "**", "--detach");
  implement("Use the new parser", "", "--files", "**", "--after", "t8", "--detach");
  sendEvent({ type: "human_decision", task_id: "t3", decision: "APPROVE" });
  sendEvent({ type: "patch_ready", task_id: "t1" });
}

/** Each page, and something that it must show. */
const PAGES = [
  ["inbox", "/", "#held li:first-child", "Pin down adding zero"],
  ["held", "/tasks/t3", "#gates .findings", "retries five times"],
  ["rerouted", "/tasks/t2", ".reroute ~ .graph .node.taken", "change-auditor"],
  ["running", "/tasks/t8", "#lines", "Reading calc.sh"],
  ["output", "/tasks/t3/log?gates=true", ".lines", "not ok"],
  ["tasks", "/tasks", "#found li:last-child", "Make add() add"],
  ["new", "/tasks/new", "main button", "Submit"],
  ["queue", "/queue", ".batches .tag", "bisection"],
  ["maps", "/maps", ".map:has(.graph)", "audited"],
  ["calibration", "/calibration", ".chart circle", "were right"],
  ["canaries", "/canaries", ".canary", "50% of tasks"],
  ["dlq", "/dlq", "#d1", "several patches"],
  ["audit", "/audit?verify=true", "#verified", "The log verifies"],
];

const LOOKS = [
  ["light", { width: 1360, height: 860 }, "light"],
  ["dark", { width: 1360, height: 860 }, "dark"],
  ["phone", { width: 375, height: 740 }, "light"],
];

export async function tour(page) {
  fillTheHub();
  await signIn(page);
  const backgrounds = new Set();
  for (const [name, path, selector, text] of PAGES) {
    await visit(page, path);
    await sees(page, selector, text);
    for (const [look, size, colorScheme] of LOOKS) {
      await page.setViewportSize(size);
      await page.emulateMedia({ colorScheme });
      await picture(page, `${name}-${look}`, { fullPage: true });
      await isAccessible(page);
      backgrounds.add(await page.evaluate(() => getComputedStyle(document.body).backgroundColor));
    }
  }
  assert.equal(backgrounds.size, 2);

  await visit(page, "/tasks/t2");
  for (const next of ["t3", "t6", "t2"]) {
    await page.keyboard.press("n");
    await sees(page, "h1", next);
    await live(page);
  }

  await page.getByRole("button", { name: "Light or dark" }).click();
  await visit(page, "/canaries");
  assert.equal(await page.evaluate(() => getComputedStyle(document.body).colorScheme), "dark");
  await page.getByRole("button", { name: "Roll back" }).click();
  await sees(page, "#toast", "Rolled back");
  await visit(page, "/queue");
  await page.getByRole("button", { name: "Resume" }).click();
  await sees(page, ".empty", "Nothing is waiting to merge");
  await page.keyboard.press("?");
  await sees(page, "dialog[open]", "Next and previous");
  await picture(page, "keys");
  await isAccessible(page);
}
