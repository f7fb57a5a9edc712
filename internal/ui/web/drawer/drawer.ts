// The panel that shows one object.

import { rowAt } from "../cluster";
import { type Child, h } from "../dom";
import { capitalized } from "../format";
import { icon } from "../icons";
import { ask } from "../questions";
import { type Tab, closed, href, refOf, route, tabs } from "../route";
import { feed } from "../views/events";
import { answered, blank, muted, status } from "../widgets";
import { logs } from "./logs";
import { summary } from "./summary";
import { yaml } from "./yaml";

export function drawer(): HTMLElement {
  const [ref, row] = [refOf(route.open), rowAt(route.open)];
  const offered = tabs.filter((tab) => tab !== "logs" || ref.kind === "Pod");
  const chosen = offered.find((tab) => tab === route.tab) ?? "summary";
  const contents: Record<Tab, () => Child> = {
    summary: () => summary(ref, row),
    events: () => answered(ask("events", { ...ref, uid: row?.uid ?? "" }), ({ events }) => (events.length ? feed(events, false) : blank("It has no events. The cluster keeps them only for a while."))),
    yaml: () => answered(ask("object", ref), (detail) => yaml(detail.yaml)),
    logs: () => answered(ask("object", ref), (detail) => logs(ref, detail.containers ?? [])),
  };
  return h("aside", { class: "drawer", "aria-label": `${ref.kind} ${ref.name}` },
    h("header", {},
      h("div", {}, muted(ref.kind, ref.namespace && ` in ${ref.namespace}`), h("h2", {}, ref.name)),
      row && status(row),
      h("a", { class: "tool", href: href(closed), "aria-label": "Close", title: "Close (Esc)" }, icon("close"))),
    h("nav", { class: "tabs", "aria-label": "Aspects" },
      offered.map((tab) => h("a", { href: href({ tab }), "aria-current": tab === chosen && "page" }, tab === "yaml" ? "YAML" : capitalized(tab)))),
    h("div", { id: "aspect", class: `aspect ${chosen}`, "data-key": `${route.open} ${chosen}`, tabindex: 0 }, contents[chosen]()));
}
