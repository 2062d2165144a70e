"use strict";

const REFRESH_MS = 2500;
const MOST_ZOOM = 16;
const $ = (id) => document.getElementById(id);

// Live parts are replaced only when the server's rendering of them changes, so zoom and selections last.
const rendered = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));

async function refresh() {
  if (!rendered.size || document.hidden) return;
  try {
    const response = await fetch(location.href);
    if (response.status === 401) return location.reload();
    $("offline").hidden = response.ok;
    const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const part of fresh.querySelectorAll("[data-live]")) {
      if (part.innerHTML !== rendered.get(part.id)) {
        rendered.set(part.id, part.innerHTML);
        $(part.id).replaceWith(part);
      }
    }
  } catch {
    $("offline").hidden = false;
  }
}
setInterval(refresh, REFRESH_MS);

let toastTimer;
function toast(text, ok) {
  Object.assign($("toast"), { textContent: text, className: ok ? "" : "failed", hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 9000);
}

async function post(button) {
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  button.disabled = true;
  try {
    const response = await fetch(button.dataset.post, { method: "POST" });
    const answer = await response.json();
    toast(answer.detail, response.ok && answer.ok !== false);
  } catch {
    toast("The node did not answer.", false);
  }
  button.disabled = false;
  refresh();
}

const pointIn = (svg, event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());

function zoom(svg, factor, about) {
  svg.dataset.whole ??= svg.getAttribute("viewBox");
  const box = svg.viewBox.baseVal;
  const whole = Number(svg.dataset.whole.split(" ")[2]);
  if (box.width * factor >= whole) return svg.setAttribute("viewBox", svg.dataset.whole);
  factor = Math.max(factor, whole / MOST_ZOOM / box.width);
  const { x, y } = about ?? { x: box.x + box.width / 2, y: box.y + box.height / 2 };
  svg.setAttribute("viewBox", [x + (box.x - x) * factor, y + (box.y - y) * factor, box.width * factor, box.height * factor].join(" "));
}

function onViews(type, handle) {
  const listener = (event) => {
    const svg = event.target.closest?.(".views svg");
    if (svg) handle(svg, event);
  };
  document.addEventListener(type, listener, { passive: false });
}

onViews("wheel", (svg, event) => {
  const before = svg.getAttribute("viewBox");
  zoom(svg, event.deltaY > 0 ? 1.25 : 0.8, pointIn(svg, event));
  if (event.deltaY < 0 || svg.getAttribute("viewBox") !== before) event.preventDefault(); // else the page scrolls
});
onViews("dblclick", (svg, event) => zoom(svg, 0.4, pointIn(svg, event)));
onViews("pointerdown", (svg, event) => {
  event.preventDefault();
  svg.dataset.whole ??= svg.getAttribute("viewBox");
  const held = pointIn(svg, event);
  svg.setPointerCapture(event.pointerId);
  svg.onpointermove = (move) => {
    const now = pointIn(svg, move);
    svg.viewBox.baseVal.x += held.x - now.x;
    svg.viewBox.baseVal.y += held.y - now.y;
  };
  svg.onlostpointercapture = () => (svg.onpointermove = null);
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (button?.dataset.post) post(button);
  if (button?.dataset.zoom) document.querySelectorAll(".views svg").forEach((svg) => zoom(svg, Number(button.dataset.zoom)));
});
document.addEventListener("change", (event) => event.target.closest(".filters select")?.form.requestSubmit());
