// All that a link can lead to is in the address: #/pods?ns=shop&q=web&open=Pod/shop/web-1&tab=yaml

import { redraw } from "./frame";
import type { Ref } from "./model";

export const views = ["overview", "problems", "workloads", "pods", "nodes", "events"] as const;
export const tabs = ["summary", "events", "yaml", "logs"] as const;
export type View = (typeof views)[number];
export type Tab = (typeof tabs)[number];

interface Route {
  view: View;
  ns: string;
  q: string;
  /** Not empty to leave out what is healthy. */
  trouble: string;
  open: string;
  tab: Tab | "";
}

export let route = parse();

function parse(): Route {
  const [, path, query] = /^#\/([^?]*)\??(.*)/.exec(location.hash) ?? [];
  const fields = new URLSearchParams(query);
  const field = (name: string) => fields.get(name) ?? "";
  return {
    view: views.find((view) => view === path) ?? "overview",
    tab: tabs.find((tab) => tab === field("tab")) ?? "",
    ns: field("ns"),
    q: field("q"),
    trouble: field("trouble"),
    open: field("open"),
  };
}

export function href(change: Partial<Route>): string {
  const { view, ...fields } = { ...route, ...change };
  const query = new URLSearchParams(Object.entries(fields).filter(([, value]) => value)).toString();
  return `#/${view}${query && "?"}${query.replaceAll("%2F", "/")}`;
}

export function go(change: Partial<Route>, how: "pushState" | "replaceState" = "pushState") {
  history[how](null, "", href(change));
  followAddress();
}

export function followAddress() {
  route = parse();
  redraw();
}

export const toView = (view: View): Partial<Route> => ({ view, q: "", trouble: "", open: "", tab: "" });
export const toObject = (ref: Ref): Partial<Route> => ({ open: pathOf(ref) });
export const closed: Partial<Route> = { open: "", tab: "" };

/** Names an object. The kinds that have rows go without their group. */
export function pathOf({ group = "", kind, namespace = "", name }: Ref): string {
  return `${["", "apps", "batch"].includes(group) ? kind : `${kind}.${group}`}/${namespace}/${name}`;
}

export function refOf(path: string): Required<Omit<Ref, "group">> {
  const [kind = "", namespace = "", ...name] = path.split("/");
  return { kind, namespace, name: name.join("/") };
}
