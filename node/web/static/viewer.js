// Zoom, movement and window for the study page's views. Lengths are the image's millimetres.
"use strict";

const MOST_ZOOM = 16;
const WHITE = 255;

const allViews = () => [...document.querySelectorAll(".views svg[role=img]")];
const clamp = (value, least, most) => Math.min(most, Math.max(least, value));
const pointIn = (svg, event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());

// Each view's zoom, and the point of the image that is in the middle of its pane
const cameras = new WeakMap();
const cameraOf = (svg) => cameras.get(svg) ?? { zoom: 1, x: 0, y: 0 };

// Show a view through a camera, which is held so that the image never leaves its pane.
function draw(svg, camera = cameraOf(svg)) {
  const pane = svg.getBoundingClientRect();
  if (!pane.width) return;
  const figure = svg.closest("figure");
  const alone = figure.classList.contains("alone");
  const [width, height] = [Number(svg.dataset.width), Number(svg.dataset.height)];
  // Side by side, all views have the scale of the largest.
  const fitted = alone ? svg.dataset : figure.parentElement.dataset;
  const mmPerPixel = Math.max(fitted.width / pane.width, fitted.height / pane.height) / camera.zoom;
  const [across, down] = [pane.width * mmPerPixel, pane.height * mmPerPixel];

  // Side by side, the chest walls meet.
  const spareOnLeft = alone ? 0.5 : figure.classList.contains("right") ? 1 : 0;
  const left = across >= width ? (width - across) * spareOnLeft : clamp(camera.x - across / 2, 0, width - across);
  const top = down >= height ? (height - down) / 2 : clamp(camera.y - down / 2, 0, height - down);
  svg.setAttribute("viewBox", `${left} ${top} ${across} ${down}`);
  svg.classList.toggle("zoomed", camera.zoom > 1);
  cameras.set(svg, { zoom: camera.zoom, x: left + across / 2, y: top + down / 2 });
}

// `about` is the point that stays where it is.
function zoom(svg, factor, about) {
  draw(svg);
  const before = cameraOf(svg);
  const after = clamp(before.zoom * factor, 1, MOST_ZOOM);
  const { x, y } = about ?? before;
  const kept = before.zoom / after;
  draw(svg, { zoom: after, x: x + (before.x - x) * kept, y: y + (before.y - y) * kept });
}

function move(svg, right, down) {
  const camera = cameraOf(svg);
  draw(svg, { ...camera, x: camera.x + right, y: camera.y + down });
}

function applyWindow() {
  const [width, level] = [$("window").valueAsNumber, $("level").valueAsNumber];
  for (const channel of $("windowing").querySelectorAll("[type=linear]")) {
    channel.setAttribute("slope", WHITE / width);
    channel.setAttribute("intercept", 0.5 - level / width);
  }
  const changed = [$("window"), $("level")].some((slider) => slider.value !== slider.defaultValue);
  document.querySelector(".views").classList.toggle("windowed", changed);
}

function toggleAlone(figure) {
  const alone = figure.classList.toggle("alone");
  figure.querySelector("[data-alone]").ariaPressed = alone;
  allViews().forEach((svg) => draw(svg));
}

function reset() {
  for (const slider of [$("window"), $("level")]) slider.value = slider.defaultValue;
  applyWindow();
  allViews().forEach((svg) => cameras.delete(svg));
  allViews().forEach((svg) => draw(svg));
}

// The listeners are on the viewer's outer element, which outlives a new revision's pictures.
function onViews(type, handle) {
  const listener = (event) => {
    const svg = event.target.closest(".views svg");
    if (svg) handle(svg, event);
  };
  $("viewer").addEventListener(type, listener, { passive: false });
}

// The wheel alone scrolls the page. A pinch on a touchpad arrives as the wheel with Ctrl.
onViews("wheel", (svg, event) => {
  if (!event.ctrlKey && !event.metaKey) return;
  event.preventDefault();
  zoom(svg, Math.exp(-clamp(event.deltaY, -25, 25) / 100), pointIn(svg, event));
});
onViews("dblclick", (svg, event) => zoom(svg, 2.5, pointIn(svg, event)));
onViews("contextmenu", (svg, event) => event.preventDefault());

onViews("pointerdown", (svg, start) => {
  const held = pointIn(svg, start);
  const [width, level] = [$("window").valueAsNumber, $("level").valueAsNumber];
  svg.setPointerCapture(start.pointerId);
  svg.onlostpointercapture = () => (svg.onpointermove = null);
  svg.onpointermove = (event) => {
    if (start.button === 2 || start.shiftKey) {
      $("window").value = width + event.clientX - start.clientX;
      $("level").value = level + (event.clientY - start.clientY) / 2;
      applyWindow();
    } else {
      const now = pointIn(svg, event);
      move(svg, held.x - now.x, held.y - now.y);
    }
  };
});

onViews("keydown", (svg, event) => {
  const direction = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key];
  if (!direction || cameraOf(svg).zoom === 1) return;
  event.preventDefault();
  move(svg, ...direction.map((sign) => (sign * svg.viewBox.baseVal.height) / 10));
});

$("viewer").addEventListener("input", (event) => event.target.type === "range" && applyWindow());
$("viewer").addEventListener("click", (event) => {
  const button = event.target.closest("button");
  if (!button) return;
  if ("zoom" in button.dataset) allViews().forEach((svg) => zoom(svg, Number(button.dataset.zoom)));
  if ("alone" in button.dataset) toggleAlone(button.closest("figure"));
  if ("reset" in button.dataset) reset();
});
document.addEventListener("keydown", (event) => {
  const figure = document.querySelector(".views .alone");
  if (figure && event.key === "Escape") toggleAlone(figure);
});
new ResizeObserver(() => allViews().forEach((svg) => draw(svg))).observe($("viewer"));
