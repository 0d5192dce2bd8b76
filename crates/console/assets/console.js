// Fetches a page, keeps it current, sends its forms and gives it keys. The pages themselves are rendered by the hub.
"use strict";

const RECONNECT_MS = [250, 1000, 2000, 5000];
/** Ages such as "5m ago" grow without any change in the hub. */
const AGEING_MS = 30_000;
const CHORD_MS = 1500;
const TOAST_MS = 5000;
const MAX_TRANSCRIPT_LINES = 2000;

const root = document.documentElement;
// Before the first paint, so that the other theme never flashes.
root.dataset.theme = localStorage.getItem("theme") ?? "";

/** @param {string} id */
const byId = (id) => document.getElementById(id);

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** @type {number | undefined} */
let toastTimer;

/** @param {string} words */
function toast(words) {
  byId("toast")?.replaceChildren(words);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => byId("toast")?.replaceChildren(), TOAST_MS);
}

// Asking the hub

/**
 * Every other port of this host is sent the cookie too. So the hub also wants the key, which only this origin has.
 * @param {string} address
 * @param {RequestInit} [options]
 */
const ask = (address, options) =>
  fetch(address, { ...options, headers: { "metacore-console-key": localStorage.getItem("key") ?? "none" } });

/** @param {string} address */
const fetchPage = (address) =>
  ask(address)
    .then(async (response) => new DOMParser().parseFromString(await response.text(), "text/html"))
    .catch(() => null);

/** Puts the real page in the place of the blank one, and finds the place in it that the browser would have found. */
async function fillIn() {
  const page = await fetchPage(location.href);
  if (!page) return toast("The hub did not answer. Reload this page.");
  document.title = page.title;
  document.body = page.body;

  const [arrival] = performance.getEntriesByType("navigation");
  const isBack = arrival instanceof PerformanceNavigationTiming && arrival.type !== "navigate";
  if (isBack) scrollTo(0, Number(sessionStorage.getItem(location.href)));
  else if (location.hash) location.replace(location.hash);
  addEventListener("pagehide", () => sessionStorage.setItem(location.href, String(scrollY)));
}

// Keeping the page current

/**
 * Makes `old` like `fresh` and replaces as little as it can, so that focus, scrolling and typed text stay.
 * @param {Node} old
 * @param {Node} fresh
 */
function morph(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (fresh.hasAttribute("data-keep") || isInUse(old)) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }

  const wanted = new Set([...fresh.children].map((child) => child.id));
  for (const child of [...old.children]) {
    if (child.id && !wanted.has(child.id) && !isInUse(child)) child.remove();
  }
  const named = new Map([...old.children].filter((child) => child.id).map((child) => [child.id, child]));
  let at = old.firstChild;
  for (const child of [...fresh.childNodes]) {
    const isLikeTheNext = at?.nodeName === child.nodeName && !idOf(at);
    const match = idOf(child) ? named.get(idOf(child)) : isLikeTheNext ? at : null;
    if (match === at && at) at = at.nextSibling;
    else if (!isInUse(match)) old.insertBefore(match ?? child, at);
    if (match) morph(match, child);
  }
  while (at) {
    const spare = at;
    at = at.nextSibling;
    if (!isInUse(spare)) spare.remove();
  }
}

/** @param {Node} node */
const idOf = (node) => (node instanceof Element ? node.id : "");

/**
 * An open dialog stays as it was opened, with the commit that it names.
 * @param {Node | null | undefined} node
 */
const isInUse = (node) => node instanceof HTMLDialogElement && node.open;

let isRefreshing = false;
let isBehind = false;

async function refresh() {
  isBehind = true;
  if (isRefreshing) return;
  isRefreshing = true;
  const main = byId("main");
  while (isBehind && main?.dataset.refresh && !document.hidden) {
    isBehind = false;
    const [source, began] = [main.dataset.refresh, performance.now()];
    const page = await fetchPage(source);
    // A filter may have changed meanwhile.
    if (page?.getElementById("main") && source === main.dataset.refresh) {
      document.title = page.title;
      for (const id of ["main", "sections"]) {
        const [old, fresh] = [byId(id), page.getElementById(id)];
        if (old && fresh) morph(old, fresh);
      }
    }
    // A busy hub gets at least as much rest as the page has cost it.
    await sleep(Math.max(Number(main.dataset.pace ?? 0), performance.now() - began));
  }
  isRefreshing = false;
}

/** @param {{cursor: number, lines: {kind: string, text: string}[]}} news */
function addLines({ cursor, lines }) {
  const log = byId("lines");
  if (!log) return;
  const isAtTheEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  for (const { kind, text } of lines.slice(-MAX_TRANSCRIPT_LINES)) {
    const line = log.appendChild(document.createElement("div"));
    line.dataset.kind = kind;
    line.textContent = text;
  }
  while (log.childElementCount > MAX_TRANSCRIPT_LINES) log.firstElementChild?.remove();
  log.dataset.cursor = String(cursor);
  if (isAtTheEnd) log.scrollTop = log.scrollHeight;
}

/** @param {"Live" | "Reconnecting" | "Signed out"} state */
function showConnection(state) {
  const sign = byId("connection");
  if (sign && sign.dataset.state !== state) sign.textContent = sign.dataset.state = state;
}

/**
 * The name and the data of each of the hub's server-sent events. An EventSource could not send the key.
 * @param {Response} response
 */
async function* eventsOf({ ok, body }) {
  if (!ok || !body) return;
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const events = (rest + chunk.value).split("\n\n");
    rest = events.pop() ?? "";
    for (const event of events) yield /^event: (\w+)\ndata: (.*)$/s.exec(event)?.slice(1) ?? [];
  }
}

let connection = new AbortController();

/** A browser allows six connections to a host, so only a tab that is in view holds one. */
async function connect(failures = 0) {
  connection.abort();
  if (document.hidden || !byId("connection")) return;
  connection = new AbortController();
  const { signal } = connection;
  const { task, cursor = "0" } = byId("lines")?.dataset ?? {};
  try {
    const response = await ask(task ? `/live?${new URLSearchParams({ task, cursor })}` : "/live", { signal });
    if (response.status === 401) {
      showConnection("Signed out");
      return toast("This browser is signed out. Run metacore open in a terminal.");
    }
    for await (const [name, data = ""] of eventsOf(response)) {
      if (name === "lines") addLines(JSON.parse(data));
      if (name !== "change") continue;
      failures = 0;
      showConnection("Live");
      if (data !== root.dataset.version) toast("The hub was upgraded. Reload this page.");
      refresh();
    }
  } catch {
    // A stream that breaks is opened again, like one that ends.
  }
  if (signal.aborted) return;
  showConnection("Reconnecting");
  await sleep(RECONNECT_MS[Math.min(failures, RECONNECT_MS.length - 1)] ?? 0);
  if (!signal.aborted) connect(failures + 1);
}

// Forms

/** @param {HTMLFormElement} form */
const fieldsOf = (form, submitter = /** @type {HTMLElement | null} */ (null)) =>
  new URLSearchParams([...new FormData(form, submitter)].map(([name, value]) => [name, String(value)]));

/** @type {WeakSet<HTMLFormElement>} */
const beingSent = new WeakSet();

/**
 * A refusal is shown in the form, which keeps what was typed.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
async function send(form, submitter) {
  if (beingSent.has(form)) return;
  beingSent.add(form);
  form.ariaBusy = "true";
  let said = "The hub did not answer. Check whether this took effect before you send it again.";
  try {
    const response = await ask(form.action, { method: "POST", body: fieldsOf(form, submitter) });
    said = await response.text();
    if (response.ok) {
      sessionStorage.setItem("said", said);
      const next = response.headers.get("content-location") ?? "/";
      return next === location.pathname + location.search ? location.reload() : location.assign(next);
    }
  } catch {
    // `said` tells of it.
  }
  beingSent.delete(form);
  form.ariaBusy = null;
  const refusal = form.querySelector(".refusal");
  if (refusal) refusal.textContent = said;
  else toast(said);
}

/** @param {HTMLFormElement} form */
function filter(form) {
  const address = `${form.getAttribute("action")}?${fieldsOf(form)}`;
  history.replaceState(null, "", address);
  byId("main")?.setAttribute("data-refresh", address);
  refresh();
}

document.addEventListener("submit", (event) => {
  if (!(event.target instanceof HTMLFormElement)) return;
  event.preventDefault();
  if (event.target.method === "post") send(event.target, event.submitter);
  else step(1);
});

document.addEventListener("input", ({ target }) => {
  const form = target instanceof Element && target.closest("form[data-instant]");
  if (form instanceof HTMLFormElement) filter(form);
});

document.addEventListener("click", ({ target }) => {
  const button = target instanceof Element && target.closest("button");
  if (!button) return;
  const dialog = byId(button.dataset.opens ?? "");
  if (dialog instanceof HTMLDialogElement) dialog.showModal();
  if (button.hasAttribute("data-closes")) button.closest("dialog")?.close();
  if (button.id === "theme") {
    const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
    const other = (root.dataset.theme || system) === "dark" ? "light" : "dark";
    root.dataset.theme = other === system ? "" : other;
    localStorage.setItem("theme", root.dataset.theme);
  }
});

// Keys

/** @param {1 | -1} direction */
function step(direction) {
  const items = [...document.querySelectorAll("[data-item]")];
  const at = items.indexOf(document.activeElement ?? root);
  const item = items[Math.max(0, at + direction)];
  if (!(item instanceof HTMLElement)) return;
  item.focus();
  item.closest(".file")?.scrollIntoView();
}

let lastKey = { key: "", at: 0 };

document.addEventListener("keydown", (event) => {
  const { key, target, timeStamp } = event;
  if (!(target instanceof HTMLElement)) return;
  if (key === "Enter" && (event.ctrlKey || event.metaKey)) {
    // Where there is a choice of buttons, none is the default.
    const buttons = target.closest("form")?.querySelectorAll("button:not([type])");
    if (buttons?.length === 1) target.closest("form")?.requestSubmit();
    return;
  }
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector("dialog[open]")) return;
  if (target.matches("input, textarea, select")) {
    if (key === "Escape") target.blur();
    return;
  }
  const keys = lastKey.key === "g" && timeStamp - lastKey.at < CHORD_MS ? `g ${key}` : key;
  lastKey = { key: keys, at: timeStamp };
  const control = document.querySelector(`[data-keys="${CSS.escape(keys)}"]`);
  if (keys === "j" || keys === "k") step(keys === "j" ? 1 : -1);
  else if (keys === "/" && byId("search")) byId("search")?.focus();
  else if (control instanceof HTMLElement) control.click();
  else return;
  event.preventDefault();
});

// Starting

document.addEventListener("DOMContentLoaded", async () => {
  const signedIn = byId("signed-in");
  if (signedIn instanceof HTMLAnchorElement) {
    localStorage.setItem("key", signedIn.dataset.key ?? "");
    return location.replace(signedIn.href);
  }
  if (byId("blank")) await fillIn();
  const log = byId("lines");
  if (log) log.scrollTop = log.scrollHeight;

  const said = sessionStorage.getItem("said");
  sessionStorage.removeItem("said");
  if (said) toast(said);

  connect();
  document.addEventListener("visibilitychange", () => connect());
  setInterval(refresh, AGEING_MS);
});
