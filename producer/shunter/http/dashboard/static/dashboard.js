// Live refresh: fetches the page again and changes only what differs, so that focus, typing, open details and
// scroll positions stay. Everything else works without this file.
"use strict";

const main = document.getElementById("main");
const clock = document.getElementById("clock");
const liveButton = document.getElementById("live");
const staleBanner = document.getElementById("stale");
let live = true;

// A node of the fresh page is matched with the first shown one that has the same tag and id.
const matchKey = (node) => `${node.nodeName}#${node.getAttribute?.("id")}`;
const hasFocus = (node) => node.contains(document.activeElement);
const isSelecting = () => !getSelection().isCollapsed;
// What a button's notice speaks of. Once that changes, the notice is out of date.
const noticeSubject = (page) => page.querySelector("[data-notice-holds-for]")?.dataset.noticeHoldsFor;

// Makes a shown node equal to its fresh twin. A drop-down list and the `open` of details are the reader's, and stay.
// So does all of an element whose `data-version` is unchanged, with whatever has been loaded into it.
function patch(shown, fresh) {
  if (shown.dataset?.version && shown.dataset.version === fresh.dataset.version) return shown;
  if (shown.isEqualNode(fresh) || shown.nodeName === "SELECT") return shown;
  if (shown.nodeType !== Node.ELEMENT_NODE) {
    shown.data = fresh.data;
    return shown;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "tabindex" && shown === document.activeElement) continue;
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
  return shown;
}

// Removing or moving a node drops its focus. So one that has it stays put, or if it is gone, hands it to its parent.
function patchChildren(shown, fresh) {
  const unmatched = [...shown.childNodes];
  const wanted = [...fresh.childNodes].map((node) => {
    const place = unmatched.findIndex((old) => matchKey(old) === matchKey(node));
    return place < 0 ? node : patch(unmatched.splice(place, 1)[0], node);
  });
  for (const node of unmatched) {
    if (hasFocus(node)) {
      shown.tabIndex = -1; // the next Tab goes on from here, and Enter presses no other button
      shown.focus({ preventScroll: true });
    }
    node.remove();
  }
  let next = shown.firstChild;
  for (const node of wanted) {
    // An element that is moved also loses its scroll position, so it is text that gives way.
    while (node.parentNode === shown && node.tagName && next?.nodeType === Node.TEXT_NODE) next = next.nextSibling;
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
    const cause = page.querySelector("#problem .bad")?.textContent ?? `The server answered ${response.status}`;
    return warn(`${cause}.`);
  }
  staleBanner.hidden = true;
  if (isSelecting() || !live) return;
  if (noticeSubject(document) !== noticeSubject(page)) document.getElementById("notice")?.remove();
  document.dispatchEvent(new CustomEvent("refreshing", { detail: page }));
  patch(main, page.getElementById("main"));
  document.dispatchEvent(new Event("refreshed"));
  clock.textContent = page.getElementById("clock").textContent;
  document.title = page.title;
}

// Says that the page could not be refreshed. The text is set only if it differs, or a screen reader would repeat it.
function warn(cause) {
  const text = `${cause} This page is out of date: it is ${clock.textContent}.`;
  if (staleBanner.textContent !== text) staleBanner.textContent = text;
  staleBanner.hidden = false;
  document.title = "Out of date · Shunter";
}

function showState() {
  liveButton.hidden = !main.dataset.refreshSeconds;
  if (!live) liveButton.textContent = "Paused";
  else if (isSelecting()) liveButton.textContent = "Paused while text is selected";
  else liveButton.textContent = "Live";
  liveButton.setAttribute("aria-pressed", live);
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

// A second click would replace the first one's answer with "nothing to do". The server ignores it in any case.
const REPEAT_MILLISECONDS = 3000;
const sentAt = new WeakMap();
document.addEventListener("submit", (event) => {
  const { target: form, timeStamp } = event;
  if (form.method !== "post") return;
  if (timeStamp - sentAt.get(form) < REPEAT_MILLISECONDS) event.preventDefault();
  else sentAt.set(form, timeStamp);
});

// Only a page for a logged-in operator has the button.
if (liveButton) {
  liveButton.addEventListener("click", () => {
    live = !live;
    showState();
  });
  document.addEventListener("selectionchange", showState);
  keepFresh();
}
