// Keeps a page up to date, and runs its buttons. The viewer is in viewer.js.
"use strict";

const REFRESH_MS = 2500;
const SILENCE_MS = 6000; // a node that hangs takes the connection and never answers
const ACTION_MS = 90000; // an echo waits out a silent peer
const $ = (id) => document.getElementById(id);

// A part with an id and `data-live` follows the server. This holds the server's last rendering of each.
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

// What makes a node the same one in the next rendering. Those with equal keys are paired in order.
const keyOf = (node) => `${node.nodeName} ${node.id ?? ""} ${node.dataset?.post ?? ""}`;

// Change only what differs, so that the focus, a selection, typed text and an opened <details> all last.
function patch(shown, fresh) {
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    if (shown.nodeValue !== fresh.nodeValue) shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }

  const unpaired = [...shown.childNodes];
  const children = [...fresh.childNodes].map((wanted) => {
    const index = unpaired.findIndex((each) => keyOf(each) === keyOf(wanted));
    if (index < 0) return wanted;
    const [kept] = unpaired.splice(index, 1);
    patch(kept, wanted);
    return kept;
  });
  unpaired.forEach((each) => each.remove());
  // An element that is moved loses its selection, so the blank text between elements moves around them.
  let next = shown.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else if (child.nextSibling !== next || child.parentNode !== shown) shown.insertBefore(child, next);
  }
}

function show(html) {
  const focused = document.activeElement;
  for (const fresh of new DOMParser().parseFromString(html, "text/html").querySelectorAll("[data-live]")) {
    if (!$(fresh.id) || fresh.innerHTML === rendered.get(fresh.id)) continue;
    rendered.set(fresh.id, fresh.innerHTML);
    // The viewer's scripts change its markup, so it starts anew.
    if (fresh.dataset.live === "whole") $(fresh.id).replaceChildren(...fresh.childNodes);
    else patch($(fresh.id), fresh);
  }
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });
}

let asked = 0;
let answered = 0;

async function refresh() {
  if (!rendered.size || document.hidden) return;
  const turn = ++asked;
  let html = null;
  try {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(SILENCE_MS) });
    if (response.status >= 400 && response.status < 500) return location.reload(); // logged out, or erased
    if (response.ok) html = await response.text();
  } catch {
    // The banner says so.
  }
  if (turn < answered) return;
  answered = turn;
  $("offline").hidden = html !== null;
  if (html !== null) show(html);
}

async function keepRefreshing() {
  try {
    await refresh();
  } finally {
    setTimeout(keepRefreshing, REFRESH_MS);
  }
}
setTimeout(keepRefreshing, REFRESH_MS);
document.addEventListener("visibilitychange", refresh);

let toastTimer;

function toast(text, ok) {
  Object.assign($("toast"), { textContent: text, className: ok ? "" : "failed", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 9000);
}

// Call the API, show its answer and bring the page up to date. Returns whether it succeeded.
async function post(url, options = {}) {
  let ok = false;
  try {
    const response = await fetch(url, { method: "POST", signal: AbortSignal.timeout(ACTION_MS), ...options });
    const answer = await response.json();
    ok = response.ok && answer.ok !== false;
    toast(typeof answer.detail === "string" ? answer.detail : "The node did not understand the request.", ok);
  } catch {
    toast("The node did not answer. Check whether the action took effect.", false);
  }
  await refresh();
  return ok;
}

const pressed = new Set();

// The button is not disabled meanwhile, since that would take the keyboard's focus from it.
async function press(button) {
  if (pressed.has(button) || (button.dataset.confirm && !confirm(button.dataset.confirm))) return;
  pressed.add(button);
  button.ariaBusy = "true";
  await post(button.dataset.post);
  button.ariaBusy = null;
  pressed.delete(button);
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("button[data-post]");
  if (button) press(button);

  // A click on a worklist's row opens the study, unless it selects text.
  const row = event.target.closest(".worklist tbody tr");
  if (row && !event.target.closest("a, .copyable") && getSelection().isCollapsed) {
    const { href } = row.querySelector("a");
    if (event.ctrlKey || event.metaKey) open(href);
    else location.assign(href);
  }
});

document.addEventListener("change", (event) => event.target.closest(".filters select")?.form.requestSubmit());

// After Back, a browser puts back what was last chosen, which is the filter of the page that was left.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.querySelectorAll("form.filters").forEach((form) => form.reset());
});
