import { find, post } from "./common.js";

find("#outline").addEventListener("click", ({ currentTarget: button }) => {
  const shown = button.ariaPressed !== "true";
  button.ariaPressed = shown;
  for (const crop of document.querySelectorAll(".crop")) crop.src = `${crop.src.split("?")[0]}?outline=${shown}`;
});

const form = find("#review");
const SAID = { confirm: "Confirmed", reject: "Rejected", undo: "Undid the last review of", gone: "Closed", repaired: "Recorded the repair of" };

async function judge(action, value) {
  if (form.inert) return; // A second key must not judge the same defect again.
  form.inert = true;
  const answer = await post(`/defects/${form.dataset.defect}/review`, { action, value, note: form.note.value });
  if (!answer) return (form.inert = false);
  if (answer.defect === null) return location.assign(find(".heading p a").href); // It was only drawn.
  // A new grade moves it in the queue, so the way on is kept.
  const [, then, queue] = form.dataset.after.match(/defects\/(\d+)\?(.*)/) ?? [];
  const here = `/defects/${answer.defect}${then ? `?${queue}&then=${then}` : location.search}`;
  const next = ["confirm", "reject", "gone", "repaired"].includes(action) && form.dataset.after;
  const link = next ? { href: here, textContent: "Go back" } : undefined;
  sessionStorage.setItem("toast", JSON.stringify([`${SAID[action] ?? "Changed"} defect ${answer.defect}.`, link]));
  location.assign(next || here);
}

form?.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-action]");
  const values = { class: form.kind.value, repaired: form.day.value };
  if (button) judge(button.dataset.action, values[button.dataset.action] ?? button.value);
});
form?.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || event.target.matches("button")) return;
  event.preventDefault();
  event.target === form.kind ? judge("class", form.kind.value) : event.target.blur();
});
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
