// Small parts that several views share.

import { type Child, h } from "./dom";
import { type Resource, amounts, number } from "./format";
import { icon } from "./icons";
import type { Health, Ref, Row } from "./model";
import type { Answer } from "./questions";
import { href, toObject } from "./route";
import { sightOf } from "./stream";

export const status = ({ health, status }: { health: Health; status: string }) => h("span", { class: `status ${health}`, title: status }, status);
export const muted = (...children: Child[]) => h("span", "muted", children);
export const kindTag = (kind: string) => h("span", "kind", kind);
export const link = (ref: Ref, ...label: Child[]) => h("a", { href: href(toObject(ref)) }, label.length ? label : `${ref.kind.toLowerCase()}/${ref.name}`);
export const blank = (...children: Child[]) => h("div", "blank", children);
export const unseen = (...children: Child[]) => h("div", "unseen", icon("unseen"), h("div", {}, children));
export const section = (title: string, ...children: Child[]) => h("section", {}, h("h3", {}, title), children);
export const card = (title: string, aside: Child, ...children: Child[]) => h("section", "card", h("header", {}, h("h2", {}, title), aside), children);

export function answered<T>({ value, error }: Answer<T>, show: (value: T) => Child): Child {
  if (error) return unseen(`Not known: ${error}`);
  return value ? show(value) : blank("Loading…");
}

/** Says why a list is empty, so that what cannot be seen is not taken for nothing. */
export function noRows(kind: string, namespace: string, otherwise: string): HTMLElement {
  const { loading, refused, lost, only } = sightOf(kind);
  if (refused ?? lost) return blank(unseen(`Not known: ${refused ?? lost}`));
  if (only && namespace && namespace !== only) return blank(unseen(`Only the namespace ${only} is read. For this one, run: proa ui -n ${namespace}`));
  return blank(loading ? "Loading…" : otherwise);
}

export function bar(whole: number, parts: [name: string, amount: number][], title?: string): HTMLElement {
  const shown = parts.filter(([, amount]) => amount > 0);
  return h("span", { class: "bar", title }, shown.map(([name, amount]) => h("i", { class: name, style: `width: ${((100 * amount) / (whole || 1)).toFixed(1)}%` })));
}

export function meter(part: number, whole: number, resource: Resource | "pods"): HTMLElement {
  const spell = resource === "pods" ? number : amounts[resource];
  const share = whole ? part / whole : 0;
  const label = h("span", "figures", h("span", {}, spell(part), muted(` / ${spell(whole)}`)), muted(`${Math.round(100 * share)}%`));
  return h("span", "meter", label, bar(whole, [[share >= 0.9 ? "busy" : resource, part]]));
}

const worstFirst: Health[] = ["bad", "busy", "good", "idle"];

export function healthBar(rows: Row[]): HTMLElement {
  return bar(rows.length, (["good", "busy", "bad", "idle"] as const).map((health) => [health, rows.filter((row) => row.health === health).length]));
}

/** A square for each Pod, the troubled first. The keyboard reaches the same Pods through the tree. */
export function squares(pods: Row[], most: number): HTMLElement {
  const shown = worstFirst.flatMap((health) => pods.filter((pod) => pod.health === health)).slice(0, most);
  return h("span", "squares",
    shown.map((pod) => h("a", { class: pod.health, href: href(toObject(pod)), title: `${pod.name}: ${pod.status}`, tabindex: -1 })),
    pods.length > most && muted(`+${number(pods.length - most)}`));
}

export function rollout(row: Row): Child {
  const { ready = 0, wanted = 0, outdated = 0 } = row;
  if (row.schedule) return h("code", "muted", row.schedule);
  const label = h("span", "figures", h("span", {}, number(ready), muted(row.kind === "Job" && !wanted ? "" : ` / ${number(wanted)}`, row.kind === "Job" ? " done" : " ready")), outdated > 0 && muted(`${number(outdated)} old`));
  return h("span", "meter", label, bar(Math.max(wanted, ready), [[row.health === "idle" ? "idle" : outdated ? "used" : "good", ready]]));
}
