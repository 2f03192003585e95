// Every page works without this file. It adds sign-in from a link, updates and keys.
"use strict";

const one = (selector) => document.querySelector(selector);

function useLink() {
  if (!one("#link") || !location.hash) return;
  one("#secret").value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  one("#link").submit();
}

// The browser parses the page itself, so no string of ours ever becomes markup.
function load(url, type) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("GET", url);
    request.responseType = type;
    request.timeout = 60000;
    request.onloadend = () => (request.status === 200 ? resolve(request.response) : reject(new Error("no answer")));
    request.send();
  });
}

// The queue is replaced as it changes. An action never is: what a person
// approves must be what they have read, so its page only says that it is old.
async function watch() {
  const main = one("main[data-watch]");
  if (!main) return;
  try {
    const changed = (await load(main.dataset.watch, "text")) !== main.dataset.version;
    if (changed && "live" in main.dataset) {
      const fresh = await load(location.href, "document");
      const focused = document.activeElement.id;
      main.replaceWith(fresh.querySelector("main"));
      document.title = fresh.title;
      document.getElementById(focused)?.focus({ preventScroll: true });
    } else if (changed && !one("form[aria-busy]")) {
      one("#outdated").hidden = false;
      one("#approve")?.setAttribute("disabled", "");
    }
    one("#offline").hidden = true;
  } catch {
    one("#offline").hidden = false;
  }
  setTimeout(watch, document.hidden ? 15000 : 2000);
}

function step(selector, by) {
  const stops = [...document.querySelectorAll(selector)];
  const at = stops.indexOf(document.activeElement);
  const inView = stops.findIndex((stop) => stop.getBoundingClientRect().bottom > 0);
  const next = stops[at < 0 ? Math.max(inView, 0) : at + by];
  if (!next) return;
  const file = next.closest("details");
  if (file) file.open = true;
  next.focus({ preventScroll: true });
  if (next.matches("summary")) file.scrollIntoView();
  else next.scrollIntoView({ block: "nearest" });
}

// No single key decides anything: "a" and "d" only move the focus.
function onKey(event) {
  const typing = event.target.matches("textarea, input");
  if (typing && event.key === "Escape") event.target.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || one("dialog[open]")) return;
  const steps = { j: ["[data-stop]", 1], k: ["[data-stop]", -1], n: ["[data-finding]", 1], p: ["[data-finding]", -1] };
  const key = CSS.escape(event.key);
  const [clicked, focused] = [one(`[data-key="${key}"]`), one(`[data-focus="${key}"]`)];
  if (Object.hasOwn(steps, event.key)) step(...steps[event.key]);
  else if (clicked) clicked.click();
  else if (focused) focused.focus();
  else return;
  event.preventDefault();
}

// A release takes as long as its push. A second click must not send the form again.
function onSubmit(event) {
  if (event.target.method === "dialog") return;
  if (one("form[aria-busy]")) event.preventDefault();
  else event.target.setAttribute("aria-busy", "true");
}

document.addEventListener("keydown", onKey);
document.addEventListener("submit", onSubmit);
addEventListener("pageshow", () => one("form[aria-busy]")?.removeAttribute("aria-busy"));
addEventListener("hashchange", useLink);
one("#show-keys")?.addEventListener("click", () => one("#keys").showModal());
useLink();
setTimeout(watch, 2000);
