// @ts-check
// Every page works without this file. It adds sign-in from a link, updates and keys.
"use strict";

/**
 * @param {string} selector
 * @returns {HTMLElement | null}
 */
function one(selector) {
  return document.querySelector(selector);
}

/** @returns {void} */
function useLink() {
  const field = one("#secret");
  if (!(field instanceof HTMLInputElement) || !location.hash) return;
  field.value = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  field.form?.submit();
}

/**
 * The browser parses a page itself, so no string of ours ever becomes markup.
 * @template {"text" | "document"} Type
 * @param {string} url
 * @param {Type} type
 * @returns {Promise<Type extends "text" ? string : Document>}
 */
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

/**
 * The queue and a task are replaced as they change. An action never is: what a person
 * approves must be what they have read, so its page only says that it is old.
 * @returns {Promise<void>}
 */
async function watch() {
  const main = one("main");
  if (!main?.dataset.watch) return;
  try {
    const changed = (await load(main.dataset.watch, "text")) !== main.dataset.version;
    if (changed && "live" in main.dataset) {
      if (main.dataset.touched) return; // what a person has typed or ticked stays
      const fresh = await load(location.href, "document");
      const focused = document.activeElement?.id ?? "";
      main.replaceWith(fresh.querySelector("main") ?? main);
      document.title = fresh.title;
      document.getElementById(focused)?.focus({ preventScroll: true });
    } else if (changed && !one("form[aria-busy]")) {
      one("#outdated")?.removeAttribute("hidden");
      one("#approve")?.setAttribute("disabled", "");
    }
    one("#offline")?.setAttribute("hidden", "");
  } catch {
    one("#offline")?.removeAttribute("hidden");
  } finally {
    setTimeout(watch, document.hidden ? 5000 : 2000);
  }
}

/**
 * @param {string} selector the elements to step between
 * @param {1 | -1} by
 * @returns {void}
 */
function step(selector, by) {
  const stops = [...document.querySelectorAll(selector)];
  const at = stops.findIndex((stop) => stop === document.activeElement);
  const inView = stops.findIndex((stop) => stop.getBoundingClientRect().bottom > 0);
  const next = stops[at < 0 ? Math.max(inView, 0) : at + by];
  if (!(next instanceof HTMLElement)) return;
  const file = next.closest("details");
  if (file) file.open = true;
  next.focus({ preventScroll: true });
  if (next.matches("summary")) file?.scrollIntoView();
  else next.scrollIntoView({ block: "nearest" });
}

/** @type {Map<string, [string, 1 | -1]>} */
const steps = new Map([
  ["j", ["[data-stop]", 1]],
  ["k", ["[data-stop]", -1]],
  ["n", ["[data-finding]", 1]],
  ["p", ["[data-finding]", -1]],
]);

/**
 * No single key decides anything: "a" and "d" only move the focus.
 * @param {KeyboardEvent} event
 * @returns {void}
 */
function onKey(event) {
  const typing = one("textarea:focus, select:focus, input:focus:not([type=checkbox])");
  if (event.key === "Escape") typing?.blur();
  if (typing || event.ctrlKey || event.metaKey || event.altKey || one("dialog[open]")) return;
  const key = CSS.escape(event.key);
  const [stepped, clicked] = [steps.get(event.key), one(`[data-key="${key}"]`)];
  const focused = [...document.querySelectorAll(`[data-focus="${key}"]`)].find((element) => element.getClientRects().length > 0);
  const box = document.activeElement?.closest("li, summary")?.querySelector("input[type=checkbox]");
  if (event.key === "x" && box instanceof HTMLElement) box.click();
  else if (stepped) step(...stepped);
  else if (clicked) clicked.click();
  else if (focused instanceof HTMLElement) focused.focus();
  else return;
  event.preventDefault();
}

/**
 * A release takes as long as its push. A second click must not send the form again.
 * @param {SubmitEvent} event
 * @returns {void}
 */
function onSubmit(event) {
  if (!(event.target instanceof HTMLFormElement) || event.target.method === "dialog") return;
  if (one("form[aria-busy]")) event.preventDefault();
  else event.target.setAttribute("aria-busy", "true");
}

document.addEventListener("keydown", onKey);
document.addEventListener("input", () => one("main")?.setAttribute("data-touched", "true"));
document.addEventListener("submit", onSubmit);
addEventListener("pageshow", () => one("form[aria-busy]")?.removeAttribute("aria-busy"));
addEventListener("hashchange", useLink);
one("#show-keys")?.addEventListener("click", () => document.querySelector("dialog")?.showModal());
useLink();
setTimeout(watch, 2000);
