// A folded file or patch is a link to its own page. Unfolding it brings the element of the link's id from there.
"use strict";

async function unfold(link) {
  const response = await fetch(link.href, { headers: { "X-Refresh": "1" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  const content = page.getElementById(link.id);
  if (content) link.replaceWith(content); // otherwise the link stays, and its page says what is wrong
}

function unfoldIfOpened({ target: details }) {
  const link = details.querySelector(":scope > .later");
  if (details.open && link) unfold(link);
}

document.addEventListener("toggle", unfoldIfOpened, true); // it does not bubble
