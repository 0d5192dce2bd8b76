// What a person does in the console. `mod.rs` runs each story on a hub of its own.

import assert from "node:assert/strict";
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { createInterface } from "node:readline";

import {
  allow,
  implement,
  isAccessible,
  live,
  metacore,
  picture,
  sees,
  sendEvent,
  signIn,
  visit,
  withBrowser,
} from "./browser.mjs";
import { tour } from "./tour.mjs";

const FIX = "echo 'add() { echo $(($1 + $2)); }' >calc.sh";
const held = (title, commands = FIX) => implement(title, commands, "--files", "**", "--hitl");
const button = (page, name) => page.locator("dialog[open]").getByRole("button", { name, exact: true });

const stories = {
  tour,

  async signIn(page) {
    // As `metacore open` does it: from a file, which is another site.
    const opened = spawnSync(process.env.METACORE, ["open"], { env: { ...process.env, BROWSER: "true" } });
    const link = /http\S+/.exec(opened.stdout)[0];
    await page.goto(`file://${process.env.METACORE_HOME}/open.html`, { waitUntil: "commit" });
    await sees(page, ".empty", "Nothing needs you");
    assert.equal(new URL(page.url()).search, "");
    assert.equal(await page.evaluate(() => document.cookie), "");
    for (const path of ["/tasks", "/queue", "/calibration", "/canaries", "/dlq"]) {
      await visit(page, path);
      await isAccessible(page);
      assert.ok(await page.locator(".empty :is(a, code)").count(), `${path} does not say what to do next`);
    }

    await page.getByRole("button", { name: "Sign out" }).click();
    await button(page, "Sign out everywhere").click();
    await sees(page, "main", "not signed in");
    await page.goto(link);
    await sees(page, "main", "used already");
    await isAccessible(page);
    return /status of 401/;
  },

  async waivedApproval(page) {
    const task = implement("Fix add", `${FIX}; echo rules >AGENTS.md; echo : >tests/new_test.sh`, "--files", "**");
    await signIn(page);
    await page.keyboard.press("j");
    await page.keyboard.press("Enter");
    await sees(page, ".file:has-text('AGENTS.md') .tag", "protected");
    await sees(page, ".file:has-text('new_test.sh') .tag", "test");
    await live(page);

    await page.keyboard.press("a");
    await isAccessible(page);
    await picture(page, "approve");
    await page.keyboard.press("Control+Enter");
    assert.equal(metacore("show", "t1").state, "HUMAN_REQUIRED");
    await page.keyboard.press("Space");
    await page.keyboard.press("Tab");
    await page.keyboard.type("I asked for these rules");
    await page.keyboard.press("Enter");

    await sees(page, "#state", "Merged");
    await sees(page, "#timeline", "waiving protected");
    const merged = metacore("show", "t1");
    assert.equal(merged.commit, task.commit);
    assert.deepEqual(merged.waivers, [
      { gate: "protected", subjects: ["AGENTS.md"], reason: "I asked for these rules" },
    ]);
  },

  async rework(page) {
    held("Fix add");
    await signIn(page, "t1");
    await page.keyboard.press("r");
    await page.keyboard.type("Explain it\nimplementer: echo '# sums' >>calc.sh");
    await page.getByLabel("A new scope").fill("../outside");
    await button(page, "Send it back").click();
    await sees(page, "dialog[open] .refusal", "not a path or glob inside the repository");
    await page.getByLabel("A new scope").fill("calc.sh\r\n\r\n");
    await button(page, "Send it back").click();

    await sees(page, "#timeline blockquote", "Explain it");
    await sees(page, "#changes ins", "# sums");
    await sees(page, "#state", "Needs you");
    assert.deepEqual(metacore("show", "t1").files, ["calc.sh"]);
    return /status of 400/;
  },

  async staleApproval(page) {
    held("Fix add");
    await signIn(page, "t1");
    await page.keyboard.press("a");
    metacore("rework", "t1", "implementer: echo 'UNSEEN=1' >>calc.sh");
    const [newer] = metacore("wait", "t1");

    await sees(page, "#stale", "The work has changed");
    await button(page, "Approve").click();
    await sees(page, "dialog[open] .refusal", `is not the task's patch, which is ${newer.commit}`);
    assert.equal(metacore("show", "t1").state, "HUMAN_REQUIRED");
    await picture(page, "stale");
    await page.keyboard.press("Escape");
    assert.equal(await page.locator("#to-approve, #changes :text('UNSEEN')").count(), 0);

    await page.getByRole("link", { name: "Show the new one" }).click();
    await sees(page, "#changes ins", "UNSEEN");
    await page.locator("#to-approve").click();
    await button(page, "Approve").click();
    await sees(page, "#state", "Merged");
    return /status of 409/;
  },

  async liveUpdates(page) {
    await signIn(page);
    const stays = () => page.evaluate(() => wasNotReloaded);
    await page.evaluate(() => Object.assign(window, { wasNotReloaded: true }));
    implement("Fix add", `await first; echo thinking; await second; ${FIX}`, "--files", "**", "--hitl", "--detach");
    await sees(page, "#running", "Fix add");
    await stays();

    await visit(page, "/tasks/t1");
    await page.evaluate(() => Object.assign(window, { wasNotReloaded: true }));
    await sees(page, ".node.here", "implementer");
    await page.keyboard.press("x");
    await page.keyboard.type("half a thought");
    allow("first");
    await sees(page, "#lines", "thinking");
    allow("second");
    await sees(page, "#state", "Needs you");
    await sees(page, "#changes ins", "+ $2");
    await sees(page, "#sections .count", "1");
    assert.equal(await page.locator("dialog[open] [name=reason]:focus").inputValue(), "half a thought");
    await page.keyboard.press("Escape");

    const config = join(process.env.METACORE_HOME, "config.toml");
    writeFileSync(config, readFileSync(config, "utf8").replace("127.0.0.1:0", new URL(page.url()).host));
    metacore("stop");
    await sees(page, "#connection", "Reconnecting");
    metacore("approve", "t1");
    await sees(page, "#state", "Merged");
    assert.equal(await page.locator("#lines div", { hasText: "thinking" }).count(), 1);
    await stays();
    return /net::ERR_/;
  },

  async otherMoves(page) {
    await signIn(page);
    await page.keyboard.press("c");
    await page.getByLabel("Repository").fill(process.cwd());
    await page
      .getByLabel("Request")
      .fill(`Fix add\nimplementer: test -e "$OUT/mended" && hand_off 'decision: blocked'`);
    await page.getByLabel("Files that it may change").fill("calc.sh");
    await page.keyboard.press("Control+Enter");
    await sees(page, "#standing", "worker-error");
    assert.deepEqual(await page.locator(".buttons button").evaluateAll((all) => all.map(({ id }) => id)), [
      "to-retry",
      "to-rework",
      "to-cancel",
    ]);

    allow("mended");
    await page.locator("#to-retry").click();
    await button(page, "Retry").click();
    await page.locator("#to-reroute").click();
    await page.getByLabel("Where does the task stand?").fill("Nothing is written");
    await page.getByLabel("Why does its map not fit?").fill("It needs a test first");
    await button(page, "Ask the router").click();
    await sees(page, "#timeline", "map-router got dispatch");
    await sees(page, "#state", "Needs you");
    await page.locator("#to-cancel").click();
    await button(page, "Cancel the task").click();
    await sees(page, "#state", "Cancelled");

    implement("Really fix add", FIX, "--files", "calc.sh");
    await page.keyboard.press("/");
    await page.locator("#search:focus").waitFor();
    await page.keyboard.type("fix REAL");
    await page.locator("#t1").waitFor({ state: "detached" });
    await page.locator("#t2 a").click();
    await page.locator("#to-label").click();
    await button(page, "It was wrong").click();
    await sees(page, "#verdict", "Wrong");
    assert.equal(metacore("show", "t2").label.good, false);

    sendEvent({ type: "cancel", task_id: "t3" });
    implement("Later", "", "--files", "calc.sh", "--worker", "external", "--detach");
    await page.keyboard.type("gd");
    await page.locator("#d1 summary").click();
    await page.getByRole("button", { name: "Replay" }).click();
    await sees(page, ".empty", "Nothing was refused");
    assert.equal(metacore("show", "t3").state, "CANCELLED");
  },

  async hostileText(page) {
    const hostile = (place) =>
      `'"></pre></title></textarea><img src=x onerror=alert(1)><script>alert(2)</script>\u202e${place}`;
    const shown = (place) => hostile(place).replace("\u202e", "\\u{202e}");
    const note = (name, text) => writeFileSync(join(process.env.OUT, name), text);
    const file = "<img src=x onerror=alert(3)>\n.js";
    note("name", file);
    note("code", `${hostile("code")}\n`);
    note("said", `${hostile("said")}\n`);
    note("handoff", JSON.stringify({ summary: hostile("summary") }));
    note("test", `check '${hostile("test").replace("'", "")}' 1 2\n`);
    const map = {
      name: "odd",
      fits: hostile("fits"),
      start: "a",
      nodes: { a: { agent: "implementer", next: "review" } },
    };
    spawnSync("mkdir", ["-p", ".metacore/maps"]);
    writeFileSync(".metacore/maps/odd.yaml", JSON.stringify(map));
    writeFileSync(".metacore/maps/broken.yaml", JSON.stringify({ ...map, name: "broken", start: hostile("start") }));
    spawnSync("sh", ["-c", "git add . && git commit -qm maps"]);
    metacore("stop");
    writeFileSync(join(process.env.METACORE_HOME, "config.toml"), '[arbiter]\nkind = "external"\n', { flag: "a" });

    const work = `await go; cat "$OUT/said"; cp "$OUT/code" "$(cat "$OUT/name")"; cp "$OUT/test" tests/odd_test.sh`;
    const flags = ["--files", "<b>scope</b>", "--branch", "<b>branch</b>", "--map", "odd", "--detach"];
    implement(
      `<b>title</b>\n<!-- hidden -->${hostile("request")}`,
      `${work}; cp "$OUT/handoff" "$METACORE_HANDOFF"`,
      ...flags,
    );
    await signIn(page, "t1");
    allow("go");
    await sees(page, "#lines", shown("said"));
    await sees(page, "#standing", "a verdict");
    sendEvent({
      type: "arbiter_verdict",
      task_id: "t1",
      verdict: "APPROVE",
      confidence: 1,
      reasons: [hostile("reason")],
    });
    sendEvent({ type: hostile("letter"), task_id: "t1" });
    await page.locator("#to-approve").click();
    for (const waiver of await page.locator("[name=waive]").all()) await waiver.check();
    await page.locator("dialog[open] [name=reason]").fill(hostile("waiver"));
    metacore("queue", "pause");
    await button(page, "Waive and approve").click();
    await sees(page, "#state", "Queued");

    const pages = {
      "/tasks/t1": ["<!-- hidden -->", "<b>scope</b>", "<img src=x onerror=alert(3)>\\n.js", "\\u{202e}test"].concat(
        ["request", "code", "said", "summary", "reason", "waiver"].map(shown),
      ),
      "/tasks/t1/log": [shown("said")],
      "/tasks/t1/log?gates=true": ["<script>alert(2)</script>"],
      "/": ["<b>title</b>"],
      "/queue": ["<b>title</b>"],
      [`/tasks?${new URLSearchParams({ q: hostile("request") })}`]: ["<b>title</b>"],
      "/maps": [shown("fits"), "<img src=x"],
      "/dlq": ["<script>alert(2)</script>"],
      "/audit": ["<script>alert(2)</script>", "<b>branch</b>"],
    };
    for (const [path, texts] of Object.entries(pages)) {
      await visit(page, path);
      const text = await page.locator("main").textContent();
      for (const expected of texts) assert.ok(text.includes(expected), `${path} lacks ${expected}`);
      assert.ok(!text.includes("\u202e"), path);
      assert.equal(await page.locator("main :is(img, script, b)").count(), 0, path);
      await isAccessible(page);
    }
  },

  async anotherPort(page) {
    held("Fix add");
    await signIn(page);
    const [hub, commit] = [new URL(page.url()).origin, metacore("show", "t1").commit];
    const approve = `${hub}/tasks/t1/approve`;
    let heard;
    const server = createServer((request, response) => {
      heard ??= request.headers;
      response.setHeader("content-type", "text/html");
      response.end(`<form method=post action="${approve}"><button name=commit value=${commit}>Go</button></form>`);
    });
    await once(server.listen(0, "127.0.0.1").unref(), "listening");

    const other = `http://127.0.0.1:${server.address().port}/`;
    await page.evaluate((address) => location.assign(address), other);
    await page.waitForURL(other);
    assert.equal(await page.evaluate(() => localStorage.length), 0);
    await page.getByRole("button").click();
    await sees(page, "body", "a page of another origin");
    // The browser gave that server the cookie, as it gives it to every port.
    const { cookie, referer, "metacore-console-key": key } = heard;
    assert.match(cookie, /^metacore-/);
    assert.deepEqual([referer, key], [undefined, undefined]);
    for (const path of ["/", "/tasks", "/tasks/t1", "/audit", "/live"]) {
      const page = await (await fetch(hub + path, { headers: { cookie } })).text();
      assert.ok(page.includes('id="blank"') && !page.includes("Fix add"), path);
    }
    const replayed = await fetch(approve, {
      method: "POST",
      headers: { cookie },
      body: new URLSearchParams({ commit }),
    });
    assert.equal(replayed.status, 401);
    assert.equal(metacore("show", "t1").state, "HUMAN_REQUIRED");
    return /status of 40[34]/;
  },

  async keepingThePlace(page) {
    held("Fix add", `${FIX}; seq 300 >numbers`);
    await signIn(page);
    // From another site, a browser sends no cookie with the link.
    const link = new URL("/tasks/t1#timeline", page.url()).href;
    const mail = join(process.env.OUT, "mail.html");
    writeFileSync(mail, `<a href="${link}">Look</a>`);
    await page.goto(`file://${mail}`);
    await page.getByRole("link").click();
    await live(page);
    await page.waitForFunction(() => document.querySelector("#timeline").getBoundingClientRect().top < innerHeight);

    const isInPlace = () => page.waitForFunction(() => Math.abs(scrollY - 1234) < 2);
    await page.evaluate(() => scrollTo(0, 1234));
    await page.reload();
    await live(page);
    await isInPlace();
    await page.keyboard.press("c");
    await page.locator("[name=prompt]:focus").waitFor();
    await page.goBack();
    await isInPlace();
    return /status of 401/;
  },

  async revert(page) {
    const before = readFileSync("billing.sh", "utf8");
    implement("Fix add", FIX, "--files", "calc.sh");
    implement("Double the rate", "echo RATE=2 >billing.sh", "--files", "billing.sh");
    await signIn(page, "t2");
    await page.locator("#to-revert").click();
    await isAccessible(page);
    await button(page, "Submit the revert").click();

    await sees(page, "h1", 'Revert "Double the rate" t3');
    await sees(page, "#state", "Merged");
    await sees(page, "#changes del", "RATE=2");
    assert.equal(readFileSync("billing.sh", "utf8"), before);
  },

  async forgeLinks(page) {
    const { issue, pull_request: pull } = metacore("show", "t1");
    await signIn(page, "t1");
    await isAccessible(page);
    for (const url of [issue, pull]) {
      const asked = page.waitForRequest(url);
      await page.route(url, (route) => route.fulfill({ body: "The forge's page" }));
      await page.locator("#facts").getByRole("link", { name: url, exact: true }).click();
      assert.equal((await asked).headers().referer, undefined);
      await sees(page, "body", "The forge's page");
      await page.goBack();
    }
  },

  async demo(page) {
    const demo = spawn(process.env.METACORE, ["demo", "--open"], { stdio: ["ignore", "ignore", "pipe"] });
    try {
      for await (const line of createInterface(demo.stderr)) {
        if (!line.startsWith("http")) continue;
        await page.goto(line);
        break;
      }
      await sees(page, "#merged", "Add a discount");
      await page.locator("#held").getByText("Add a greeting").click();
      await sees(page, ".file:has-text('billing.sh') .tag", "out of scope");
      await live(page);
      await picture(page, "console");
      await page.keyboard.press("r");
      await page.keyboard.type("Leave billing.sh alone");
      await page.keyboard.press("Control+Enter");
      await sees(page, "#state", "Merged");
      await page.close();
    } finally {
      demo.kill("SIGINT");
    }
    assert.deepEqual(await once(demo, "exit"), [0, null]);
  },
};

await withBrowser(stories[process.argv[2]]);
