// The buttons and the note of templates/verdicts.html. `post` is in console.js.
"use strict";

// A verdict travels in the request's body, since a note in an address would stay in the logs of proxies.
function sendVerdict(body) {
  return post(document.getElementById("verdicts").dataset.url, { body, headers: { "Content-Type": "application/json" } });
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-verdict]");
  if (button) sendVerdict(button.dataset.verdict);
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.id !== "verdict-note") return;
  event.preventDefault();
  sendVerdict(JSON.stringify({ revision: Number(form.dataset.revision), note: form.note.value }));
});
