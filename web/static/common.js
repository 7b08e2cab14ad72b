// What every page has: keys, a toast, and signing in and out.

export const find = (selector) => document.querySelector(selector);

export function toast(text, link) {
  const box = find("#toast");
  box.textContent = text;
  if (link) box.append(" ", Object.assign(document.createElement("a"), link));
  box.hidden = false;
  clearTimeout(box.timer);
  box.timer = setTimeout(() => (box.hidden = true), 7000);
}

// Gives the answer, or shows why there is none.
export async function post(url, body = {}) {
  try {
    const headers = { "Content-Type": "application/json" };
    const response = await fetch(url, { method: "POST", headers, body: JSON.stringify(body) });
    const answer = await response.json();
    if (response.ok) return answer;
    toast(answer.detail);
  } catch {
    toast("The server did not answer. Reload to see whether that was saved.");
  }
}

addEventListener("keydown", (event) => {
  if (event.key === "Escape") return document.activeElement.blur();
  const busy = event.target.closest("input, select") || (event.key === "Enter" && event.target.closest("a"));
  if (busy || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const control = find(`[data-key="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  control.matches("input, select") ? control.focus() : control.click();
});

for (const picture of document.querySelectorAll("img[data-optional]")) {
  picture.decode().catch(() => picture.remove());
}

find("#sign-out")?.addEventListener("click", async () => (await post("/sign-out")) && location.assign("/sign-in"));
find("#sign-in")?.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (!(await post("/sign-in", Object.fromEntries(new FormData(event.target))))) return;
  const next = new URL(new URLSearchParams(location.search).get("next") ?? "/", location);
  location.assign(next.origin === location.origin ? next.href + location.hash : "/");
});

const last = JSON.parse(sessionStorage.getItem("toast"));
sessionStorage.removeItem("toast");
if (last) toast(...last);
