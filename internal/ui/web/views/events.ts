import { histogram } from "../charts";
import { type Child, h } from "../dom";
import { age, clock, counted, number } from "../format";
import { type Column, list } from "../list";
import type { ClusterEvent } from "../model";
import { ask } from "../questions";
import { route } from "../route";
import { answered, blank, card, link, muted, status } from "../widgets";

const reason = (event: ClusterEvent) => status({ health: event.warning ? "busy" : "idle", status: event.reason });
const repeats = (event: ClusterEvent) => event.count > 1 && h("span", "kind", `×${number(event.count)}`);

const columns: Column<ClusterEvent>[] = [
  { title: "Last seen", width: "72px", cell: (event) => muted(clock(event.at)) },
  { title: "Reason", width: "minmax(130px, 1fr)", cell: reason },
  { title: "Namespace", width: "minmax(80px, .6fr)", minor: true, cell: (event) => muted(event.about.namespace) },
  { title: "Object", width: "minmax(160px, 1.5fr)", minor: true, cell: ({ about }) => h("span", {}, muted(`${about.kind.toLowerCase()}/`), about.name) },
  { title: "Message", width: "minmax(200px, 3fr)", cell: (event) => [h("span", { title: event.message }, event.message), repeats(event)] },
];

export function eventsView(): Child {
  const answer = ask("events", { namespace: route.ns, words: route.q, warnings: String(route.trouble !== "") });
  const timeline = answer.value;
  const events = timeline?.events ?? [];
  const tally = timeline && counted(timeline.total, "event") + (timeline.total > events.length ? `; the latest ${number(events.length)} are listed` : "");
  return [
    card("Timeline", muted(tally), timeline ? histogram(timeline) : h("figure", "histogram")),
    list(columns, events.map((event) => ({ key: event.uid, value: event, opens: event.about })), blank(answered(answer, () => "No event matches."))),
  ];
}

/** For where there is no room for a table. */
export function feed(events: ClusterEvent[], naming: boolean): HTMLElement {
  return h("ol", "feed", events.map((event) =>
    h("li", {},
      h("div", {}, reason(event), naming && link(event.about), repeats(event), h("time", { class: "muted", title: clock(event.at) }, `${age(event.at)} ago`)),
      h("p", {}, event.message))));
}
