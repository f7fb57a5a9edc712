// The shortcuts, and the dialog that lists them.

import { focus, h, isField } from "./dom";
import { redrawNow } from "./frame";
import { listKey } from "./list";
import { closed, go, route, tabs, toView, views } from "./route";
import { toggleTheme } from "./theme";

const described: [keys: string[], what: string][] = [
  [["1", "…", "6"], "Go to a view"],
  [["/"], "Filter"],
  [["n"], "Choose a namespace"],
  [["!"], "Show only what is unhealthy"],
  [["j", "k", "↓", "↑"], "Move in a list"],
  [["→", "←"], "Expand or collapse"],
  [["Enter"], "Open"],
  [["s", "e", "y", "l"], "Its summary, events, YAML or logs"],
  [["Esc"], "Close it, or clear the filter"],
  [["t"], "Light or dark"],
  [["?"], "This help"],
];

const dialog = () => document.querySelector("dialog");
export const showHelp = () => dialog()?.showModal();

export function help(): HTMLElement {
  return h("dialog", { "aria-label": "Keyboard shortcuts", onclick: () => dialog()?.close() },
    h("h2", {}, "Keyboard shortcuts"),
    h("dl", {}, described.map(([keys, what]) => [h("dt", {}, keys.map((key) => (key === "…" ? key : h("kbd", {}, key)))), h("dd", {}, what)])));
}

function focusView() {
  redrawNow();
  focus(document.getElementById("list") ? "list" : "sheet");
}

export function onKey(event: KeyboardEvent) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || dialog()?.open) return;
  if (isField(event.target) ? fieldKey(event.key, event.target) : pageKey(event.key, event.target as Element)) {
    event.preventDefault();
    redrawNow();
  }
}

function fieldKey(key: string, field: Element): boolean {
  const inFilter = field.id === "filter";
  if (key !== "Escape" && !(inFilter && (key === "Enter" || key === "ArrowDown"))) return false;
  if (inFilter && key === "Escape") go({ q: "" }, "replaceState");
  focusView();
  if (key !== "Escape") listKey("Home");
  return true;
}

function pageKey(key: string, target: Element): boolean {
  const [view, tab] = [views[Number(key) - 1], route.open && tabs.find((tab) => tab[0] === key)];
  if (view) {
    go(toView(view));
    focusView();
  } else if (tab) {
    go({ tab }, "replaceState");
    redrawNow();
    focus("aspect");
  } else if (key === "Escape") {
    go(route.open ? closed : { q: "" });
    focusView();
  } else if (key === "/" || key === "n") {
    const drawer = document.querySelector(".drawer");
    if (drawer && getComputedStyle(drawer).position === "fixed") go(closed); // it lies over them
    focus(key === "/" ? "filter" : "namespace");
  } else if (target.id === "aspect" && /^(Page|Arrow|Home|End)/.test(key)) {
    // A log scrolls by itself, and was not there yet when its tab took the focus.
    target.querySelector<HTMLElement>(".tail")?.focus();
    return false;
  } else if ((key === "j" || key === "k") && !document.getElementById("list")) document.getElementById("sheet")?.scrollBy(0, key === "j" ? 120 : -120);
  else if (key === "!") document.getElementById("trouble")?.click();
  else if (key === "t") toggleTheme();
  else if (key === "?") showHelp();
  // Elsewhere, the arrows and Enter keep their usual meaning.
  else return (key === "j" || key === "k" || target.id === "list" || target === document.body) && listKey(key);
  return true;
}
