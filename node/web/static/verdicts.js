"use strict";

// A note is saved on the revision that was shown when it was begun. The page may show another woman's by then.
let noteRevision = null;

// A verdict travels in the request's body, since a note in an address would stay in the logs of proxies.
function sendVerdict(body) {
  return post(document.getElementById("verdicts").dataset.url, { body, headers: { "Content-Type": "application/json" } });
}

document.addEventListener("click", (event) => {
  const button = event.target.closest("[data-verdict]");
  if (button) sendVerdict(button.dataset.verdict);
});

document.addEventListener("input", (event) => {
  if (event.target.id === "verdict-text") noteRevision ??= event.target.form.dataset.revision;
});

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.id !== "verdict-note") return;
  event.preventDefault();
  const note = form.note.value;
  const saved = await sendVerdict(JSON.stringify({ revision: Number(noteRevision ?? form.dataset.revision), note }));
  if (saved && form.note.value === note) {
    form.note.defaultValue = note;
    form.reset(); // From now on the box shows what the node holds.
    noteRevision = null;
  }
});
