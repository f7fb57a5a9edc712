// What surrounds the views: navigation, the namespace and the filter.

import { ofKind, within, workloads } from "./cluster";
import { type Child, h, valueOf } from "./dom";
import { drawer } from "./drawer/drawer";
import { capitalized, number } from "./format";
import { icon } from "./icons";
import { help, showHelp } from "./keyboard";
import { connection, notices } from "./notices";
import { type View, go, href, route, toView, views } from "./route";
import { live, sightOf } from "./stream";
import { toggleTheme } from "./theme";
import { eventsView } from "./views/events";
import { nodesView } from "./views/nodes";
import { overview } from "./views/overview";
import { podsView } from "./views/pods";
import { problemsView, survey } from "./views/problems";
import { workloadsView } from "./views/workloads";
import { status } from "./widgets";

const contents: Record<View, () => Child> = { overview, problems: problemsView, workloads: workloadsView, pods: podsView, nodes: nodesView, events: eventsView };

const logo = () => h("img", { src: "icon.svg", alt: "", width: 28, height: 28 });

export function shell(): HTMLElement {
  if (live.state === "unauthorized") {
    return h("div", { id: "app", class: "locked" }, logo(), h("h1", {}, "This page needs its token"),
      h("p", "muted", "Open the whole address that ", h("code", {}, "proa ui"), " printed. Each run has a new one."));
  }
  return h("div", { id: "app", class: "app" }, sidebar(), h("main", {}, toolbar(), notices(), h("div", "view", contents[route.view]())), help(), route.open && drawer());
}

function sidebar(): HTMLElement {
  const counts: Partial<Record<View, number>> = {
    problems: survey().value?.problems.length,
    workloads: within(workloads(), route.ns).length,
    pods: within(ofKind("Pod"), route.ns).length,
    nodes: ofKind("Node").length,
  };
  return h("div", "sidebar",
    h("div", "brand", logo(), h("span", {}, "Proa")),
    h("nav", { "aria-label": "Views" }, views.map((view, i) =>
      h("a", { href: href(toView(view)), "aria-current": view === route.view && "page", "aria-label": capitalized(view), title: `${capitalized(view)} (${i + 1})` },
        icon(view), h("span", {}, capitalized(view)), !!counts[view] && h("span", `count ${view}`, number(counts[view]))))),
    h("footer", {},
      h("div", "connection", status(connection()), h("span", { class: "muted", title: live.server }, live.server.replace(/^https:\/\//, ""))),
      h("button", { class: "tool", onclick: toggleTheme, "aria-label": "Light or dark", title: "Light or dark (t)" }, icon("theme")),
      h("button", { class: "tool", onclick: showHelp, "aria-label": "Keyboard shortcuts", title: "Keyboard shortcuts (?)" }, icon("keys"))));
}

function toolbar(): HTMLElement {
  const { only = "" } = sightOf("Pod");
  const names = new Set([...ofKind("Namespace").map((row) => row.name), only, route.ns].filter(Boolean));
  // Without the right to list namespaces, those of the workloads are still known.
  for (const { namespace } of workloads()) if (namespace) names.add(namespace);
  const listed = route.view !== "overview" && route.view !== "problems";
  return h("header", "toolbar",
    h("h1", {}, capitalized(route.view)),
    listed && h("button", { id: "trouble", "aria-pressed": String(route.trouble !== ""), onclick: () => go({ trouble: route.trouble ? "" : "1" }) }, route.view === "events" ? "Warnings" : "Unhealthy"),
    route.view !== "overview" && h("label", "filter", icon("search"),
      h("input", { id: "filter", value: route.q, placeholder: "Filter", "aria-label": "Filter", autocomplete: "off", spellcheck: "false", oninput: (event) => go({ q: valueOf(event) }, "replaceState") }),
      h("kbd", {}, "/")),
    h("select", { id: "namespace", "aria-label": "Namespace", onchange: (event) => go({ ns: valueOf(event) }) },
      h("option", { value: "" }, only ? "All you may see" : "All namespaces"),
      [...names].map((name) => h("option", { value: name, selected: name === route.ns }, name))));
}
