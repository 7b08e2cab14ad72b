// Zooms into an image, and takes the points of a defect that the model missed.
import { find, post } from "./common.js";

const canvas = find("#canvas");
const view = canvas.viewBox.baseVal;
const [width, height, url] = [view.width, view.height, `/images/${canvas.dataset.image}`];
const points = [];
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const under = (event) => new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
let timer, drag;

function look(x, y, across) {
  Object.assign(view, { width: across, height: (across * height) / width });
  Object.assign(view, { x: clamp(x, 0, width - view.width), y: clamp(y, 0, height - view.height) });
  clearTimeout(timer);
  timer = setTimeout(sharpen, 200);
}

async function sharpen() {
  const corner = canvas.getBoundingClientRect();
  const [a, b] = [[corner.left, corner.top], [corner.right, corner.bottom]].map(([clientX, clientY]) => under({ clientX, clientY }));
  const box = [a.x, a.y, b.x, b.y].map((edge, n) => Math.round(clamp(edge, 0, n % 2 ? height : width)));
  const picture = Object.assign(new Image(), { src: `${url}/picture.jpg?box=${box}` });
  await picture.decode();
  const place = { href: picture.src, x: box[0], y: box[1], width: box[2] - box[0], height: box[3] - box[1] };
  for (const [name, value] of Object.entries(place)) find("#detail").setAttribute(name, value);
}

function zoom(factor, at = { x: view.x + view.width / 2, y: view.y + view.height / 2 }) {
  const across = clamp(view.width * factor, Math.min(200, width), width);
  const share = across / view.width;
  look(at.x - (at.x - view.x) * share, at.y - (at.y - view.y) * share, across);
}

function redraw() {
  const isLine = find("#kind").value === "crack";
  find("#drawn").setAttribute("d", points.length ? `M${points.join("L")}${isLine ? "" : "Z"}` : "");
  find("#corners").setAttribute("d", points.map((point) => `M${point}h0`).join(""));
  find("#save").disabled = points.length < (isLine ? 2 : 3);
}

canvas.addEventListener("wheel", (event) => (event.preventDefault(), zoom(event.deltaY > 0 ? 1.25 : 0.8, under(event))));
canvas.addEventListener("pointerdown", (event) => (drag = { at: under(event), x: event.clientX, y: event.clientY }));
canvas.addEventListener("pointermove", (event) => {
  if (!drag || !event.buttons) return;
  drag.moved ||= Math.hypot(event.clientX - drag.x, event.clientY - drag.y) > 4;
  const at = under(event);
  if (drag.moved) look(view.x + drag.at.x - at.x, view.y + drag.at.y - at.y, view.width);
});
canvas.addEventListener("pointerup", () => {
  if (drag && !drag.moved && find("#save")) points.push([drag.at.x, drag.at.y]), redraw();
  drag = null;
});
find("#closer").addEventListener("click", () => zoom(0.5));
find("#farther").addEventListener("click", () => zoom(2));
find("#kind")?.addEventListener("change", redraw);
find("#back")?.addEventListener("click", () => (points.pop(), redraw()));
find("#save")?.addEventListener("click", async () => {
  find("#save").disabled = true;
  const slack_px = clamp(5 / canvas.getScreenCTM().a, 6, 60);
  const answer = await post(`${url}/defects`, { kind: find("#kind").value, points, slack_px });
  answer ? location.assign(`/defects/${answer.defect}`) : redraw();
});
