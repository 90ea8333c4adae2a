// Live refresh: fetches the page again and changes only what differs, so that focus, typing, open details and
// scroll positions stay. Everything else works without this file.
"use strict";

const [main, clock, toggle, stale] = ["main", "clock", "live", "stale"].map((id) => document.getElementById(id));
let live = true;

const kindOf = (node) => `${node.nodeName}#${node.getAttribute?.("id")}`;
const hasFocus = (node) => node.contains(document.activeElement);
const isSelecting = () => !getSelection().isCollapsed;

function patch(shown, fresh) {
  if (shown.isEqualNode(fresh) || shown.nodeName === "SELECT") return shown;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.data = fresh.data;
    return shown;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
  return shown;
}

// Removing or moving a node drops its focus. So one that has it stays put, dimmed if it is gone from the fresh page.
function patchChildren(shown, fresh) {
  const spare = [...shown.childNodes];
  const wanted = [...fresh.childNodes].map((node) => {
    const place = spare.findIndex((old) => kindOf(old) === kindOf(node));
    return place < 0 ? node : patch(spare.splice(place, 1)[0], node);
  });
  for (const node of spare) {
    if (hasFocus(node)) node.classList.add("gone");
    else node.remove();
  }
  let next = shown.firstChild;
  for (const node of wanted) {
    if (spare.includes(next)) next = next.nextSibling;
    if (node === next || hasFocus(node)) next = node.nextSibling;
    else shown.insertBefore(node, next);
  }
}

async function refresh() {
  const options = { headers: { "X-Refresh": "1" }, redirect: "manual", signal: AbortSignal.timeout(20000) };
  const response = await fetch(location.href, options);
  if (response.type === "opaqueredirect") return warn("Your session has ended. Reload to log in.");
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (!response.ok && !document.getElementById("problem")) {
    return warn(`${page.querySelector("#problem .bad")?.textContent ?? `The server answered ${response.status}`}.`);
  }
  stale.hidden = true;
  if (isSelecting() || !live) return;
  patch(main, page.getElementById("main"));
  clock.textContent = page.getElementById("clock").textContent;
  document.title = page.title;
}

function warn(cause) {
  const text = `${cause} This page is out of date: it is ${clock.textContent}.`;
  if (stale.textContent !== text) stale.textContent = text;
  stale.hidden = false;
  document.title = "Out of date · Shunter";
}

function showState() {
  toggle.hidden = !main.dataset.refreshSeconds;
  toggle.textContent = !live ? "Paused" : isSelecting() ? "Paused while text is selected" : "Live";
  toggle.setAttribute("aria-pressed", live);
}

async function keepFresh() {
  showState();
  while (main.dataset.refreshSeconds) {
    // A tab in the background still refreshes, slowly, so that its title stays true.
    await new Promise((wake) => {
      setTimeout(wake, document.hidden ? 60000 : main.dataset.refreshSeconds * 1000);
      document.onvisibilitychange = wake;
    });
    if (live && !isSelecting()) await refresh().catch(() => warn("The server does not answer."));
    showState();
  }
}

if (toggle) {
  toggle.addEventListener("click", () => {
    live = !live;
    showState();
  });
  document.addEventListener("selectionchange", showState);
  keepFresh();
}
