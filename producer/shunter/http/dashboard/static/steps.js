// The lists of an attempt's steps. The server sends only the latest ones; this keeps what the reader has before them.
"use strict";

const MOST_KEPT_STEPS = 600; // a list that nobody is reading starts again at this length
const MOST_STEPS = 2000; // and any list at this one, so that the page stays quick

const liveStepLists = () => [...document.querySelectorAll(".steps[data-live]")];
const isAtEnd = (list) => list.scrollHeight - list.scrollTop - list.clientHeight < 8;
const scrollToEnd = (list) => (list.scrollTop = list.scrollHeight);

// Copies into a fresh list the shown steps that come before its first.
function keepEarlierSteps(shown, fresh) {
  const link = fresh.querySelector(".earlier");
  const rows = [...shown.children];
  const freshIds = new Set([...fresh.children].filter((row) => row !== link).map((row) => row.id));
  const overlap = rows.findIndex((row) => row.id === link?.nextElementSibling?.id);
  const isBeingRead = !isAtEnd(shown) || hasFocus(shown) || shown.querySelector("[open]");
  if (overlap < 0 || rows.length > (isBeingRead ? MOST_STEPS : MOST_KEPT_STEPS)) return;
  const earlier = rows.slice(0, overlap).filter((row) => !freshIds.has(row.id));
  link.replaceWith(...earlier.map((row) => row.cloneNode(true)));
}

let followedLists = new Map(); // by id: whether a live list was at its end before the refresh

document.addEventListener("refreshing", ({ detail: page }) => {
  followedLists = new Map(liveStepLists().map((list) => [list.id, isAtEnd(list)]));
  for (const list of liveStepLists()) {
    const fresh = page.getElementById(list.id);
    if (fresh) keepEarlierSteps(list, fresh);
  }
});

document.addEventListener("refreshed", () => {
  for (const list of document.querySelectorAll(".steps")) {
    if (followedLists.get(list.id) ?? "live" in list.dataset) scrollToEnd(list);
  }
});

// Brings the steps that a link leads to into its list. If that fails, the link is followed, and its page says why.
async function loadEarlierSteps(link, list) {
  const response = await fetch(link.href, { headers: { "X-Refresh": "1" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const rows = [...page.getElementById(list.id).children];
  const linkRow = link.parentElement;
  if (!linkRow.isConnected) return;
  const fromEnd = list.scrollHeight - list.scrollTop;
  // A call whose end is shown already needs no row for its start.
  linkRow.replaceWith(...rows.filter((row) => row.id === linkRow.id || !document.getElementById(row.id)));
  list.scrollTop = list.scrollHeight - fromEnd;
  list.focus({ preventScroll: true });
}

document.addEventListener("click", (event) => {
  const link = event.target.closest(".steps:not(.whole) > .earlier > a:first-child");
  const list = link?.closest(".steps");
  const opensElsewhere = event.ctrlKey || event.metaKey || event.shiftKey;
  if (!link || opensElsewhere || list.children.length > MOST_STEPS - MOST_KEPT_STEPS) return;
  event.preventDefault();
  loadEarlierSteps(link, list).catch(() => location.assign(link.href));
});

liveStepLists().forEach(scrollToEnd);
