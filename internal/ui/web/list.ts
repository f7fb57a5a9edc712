// A list or tree of any length, of which only the rows in sight exist. The page has one at a time.

import { type Child, h } from "./dom";
import { redraw } from "./frame";
import { icon } from "./icons";
import type { Ref } from "./model";
import { go, pathOf, route, toObject } from "./route";

/** As in list.css. */
const rowHeight = 40;
const spare = 5;

export interface Item<T> {
  key: string;
  value: T;
  opens: Ref;
  depth?: number;
  /** Absent for a leaf. */
  expanded?: boolean;
}

export interface Column<T> {
  title: string;
  width: string;
  cell(value: T): Child;
  /** Left out where there is little room. */
  minor?: boolean;
}

/** What has been opened or closed by hand. The version counts the changes. */
export const folds = { expanded: new Map<string, boolean>(), version: 0 };

let current = { id: "", items: [] as Item<unknown>[], cursor: "", top: 0 };
/** The list that the element was last scrolled for. */
let scrolled = "";

export function list<T>(columns: Column<T>[], items: Item<T>[], empty: Child): HTMLElement {
  const id = JSON.stringify([route.view, route.ns, route.q, route.trouble]);
  current = current.id === id ? { ...current, items } : { id, items, cursor: "", top: 0 };
  const first = Math.max(Math.min(Math.floor(current.top / rowHeight), items.length - Math.ceil(innerHeight / rowHeight)) - spare, 0);
  const visible = items.slice(first, first + Math.ceil(innerHeight / rowHeight) + 2 * spare);
  const widths = (shown: Column<T>[]) => shown.map((column) => column.width).join(" ");
  const classOf = (column: Column<T>) => (column.minor ? "cell minor" : "cell");
  const rows = visible.map((item, i) =>
    h("div", {
        role: "row",
        id: item.key === current.cursor ? "cursor" : undefined,
        class: "row",
        "aria-rowindex": first + i + 2,
        "aria-level": (item.depth ?? 0) + 1,
        "aria-expanded": item.expanded?.toString(),
        "aria-selected": String(pathOf(item.opens) === route.open),
        onclick: (event) => click(event, item),
      },
      columns.map((column, c) => h("div", { role: "gridcell", class: classOf(column) }, c === 0 && twisty(item), column.cell(item.value)))));
  return h("div", {
      id: "list",
      "data-key": "list",
      class: "list",
      role: "treegrid",
      tabindex: 0,
      "aria-label": route.view,
      "aria-rowcount": items.length + 1,
      "aria-activedescendant": visible.some((item) => item.key === current.cursor) && "cursor",
      style: `--all: ${widths(columns)}; --major: ${widths(columns.filter((column) => !column.minor))}`,
      onscroll(event) {
        const { scrollTop } = event.target as Element;
        if (scrollTop !== current.top) redraw();
        current.top = scrollTop;
      },
    },
    h("div", { role: "row", class: "row head" }, columns.map((column) => h("div", { role: "columnheader", class: classOf(column) }, column.title))),
    items.length ? h("div", { role: "rowgroup", style: `height: ${items.length * rowHeight}px; padding-top: ${first * rowHeight}px` }, rows) : empty);
}

/** After a drawing: takes a list that has become another back to its top. */
export function restoreScroll() {
  const element = document.getElementById("list");
  if (element && scrolled !== current.id) element.scrollTop = current.top;
  scrolled = element ? current.id : "";
}

function twisty(item: Item<unknown>): Child {
  return item.depth !== undefined && h("span", { class: "twisty", style: `margin-left: ${item.depth * 20}px` }, item.expanded !== undefined && icon("chevron"));
}

function click(event: Event, item: Item<unknown>) {
  const target = event.target as Element;
  if (target.closest("a")) return;
  current.cursor = item.key;
  if (target.closest(".twisty") && item.expanded !== undefined) fold(item, !item.expanded);
  else go(toObject(item.opens));
}

function fold(item: Item<unknown>, expanded: boolean) {
  folds.expanded.set(item.key, expanded);
  folds.version++;
  redraw();
}

/** Acts on a key, and returns whether it is one of the list's. */
export function listKey(key: string): boolean {
  const element = document.getElementById("list");
  if (!element) return false;
  const at = current.items.findIndex((item) => item.key === current.cursor);
  const item = current.items[at];
  const page = Math.floor(element.clientHeight / rowHeight) - 2;
  const moves: Record<string, number> = { j: at + 1, ArrowDown: at + 1, k: at - 1, ArrowUp: at - 1, PageDown: at + page, PageUp: at - page, Home: 0, End: Infinity };
  const to = moves[key];
  if (to !== undefined) moveTo(element, to);
  else if (!item) return false;
  else if (key === "Enter") go(toObject(item.opens));
  else if (key === "ArrowRight" && item.expanded === false) fold(item, true);
  else if (key === "ArrowLeft" && item.expanded) fold(item, false);
  else if (key === "ArrowLeft" && item.depth) moveTo(element, current.items.findLastIndex((other, i) => i < at && (other.depth ?? 0) < (item.depth ?? 0)));
  else return false;
  element.focus();
  return true;
}

function moveTo(element: HTMLElement, wanted: number) {
  const at = Math.max(Math.min(wanted, current.items.length - 1), 0);
  const item = current.items[at];
  if (!item) return;
  current.cursor = item.key;
  // The head takes a row's room.
  current.top = element.scrollTop = Math.min(Math.max(element.scrollTop, (at + 2) * rowHeight - element.clientHeight), at * rowHeight);
  if (route.open) go(toObject(item.opens), "replaceState");
}
