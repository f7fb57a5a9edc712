import { usagePlot } from "../charts";
import { ofKind, podsOn, total, within, workloadKinds, workloads } from "../cluster";
import { type Child, h } from "../dom";
import { allWell } from "../explanation";
import { counted, number } from "../format";
import { memo } from "../frame";
import type { ClusterEvent, Report, Row } from "../model";
import { ask } from "../questions";
import { type View, href, pathOf, route, toObject, toView } from "../route";
import { live, seesAll, sightOf } from "../stream";
import { answered, bar, blank, card, healthBar, muted, noRows } from "../widgets";
import { feed } from "./events";
import { survey } from "./problems";

const mostProblems = 5;
const mostEvents = 4;
/** Up to this many nodes have a tile with a name, and up to mostSquares a square. */
const mostTiles = 12;
const mostSquares = 1200;

export function overview(): HTMLElement {
  const namespace = route.ns || sightOf("Pod").only || "";
  const [nodes, pods, found] = [ofKind("Node"), within(ofKind("Pod"), namespace), survey()];
  const usage = ask("usage", { namespace });
  const placed = pods.filter((pod) => pod.node);
  const all = (view: View, trouble = "") => h("a", { href: href({ ...toView(view), trouble }) }, "See all");
  return h("div", { id: "sheet", class: "sheet overview", "data-key": "overview", tabindex: 0 },
    h("div", "tiles",
      tally("nodes", "Nodes", "ready", seesAll("Node", "") && nodes),
      tally("workloads", "Workloads", "healthy", workloadKinds.every((kind) => seesAll(kind, namespace)) && within(workloads(), namespace)),
      tally("pods", "Pods", "ready", seesAll("Pod", namespace) && pods.filter((pod) => pod.health !== "idle")),
      problemTally(found.value)),
    (["cpu", "memory"] as const).map((resource) =>
      h("section", "card", usagePlot(resource, usage, {
        requested: seesAll("Pod", namespace) ? total(placed, resource) : undefined,
        allocatable: !namespace && seesAll("Node", "") ? total(nodes, resource) : undefined,
      }))),
    card("Problems", all("problems"), answered(found, problemLines)),
    h("div", "stack",
      card("Nodes", all("nodes"), nodes.length ? nodeMap(nodes) : noRows("Node", "", "There are no nodes.")),
      card("Latest warnings", all("events", "1"), answered(ask("events", { namespace, warnings: "true" }), ({ events }) =>
        events.length ? feed(onePerObject(events).slice(0, mostEvents), true) : blank("There are none.")))));
}

function onePerObject(events: ClusterEvent[]): ClusterEvent[] {
  const seen = new Set<string>();
  return events.filter(({ about }) => !seen.has(pathOf(about)) && seen.add(pathOf(about)));
}

function tile(view: View, title: string, figure: Child, foot: Child): HTMLElement {
  return h("a", { class: "card tile", href: href(toView(view)) }, h("span", "label", title), h("span", "reading", figure), foot);
}

const unknown = () => [h("strong", {}, "–"), muted(" not known")];

function tally(view: View, title: string, word: string, rows: Row[] | false): HTMLElement {
  if (!rows) return tile(view, title, unknown(), bar(1, []));
  const well = rows.filter((row) => (row.kind === "Node" ? row.health !== "bad" : row.health === "good" || row.health === "idle")).length;
  return tile(view, title, [h("strong", {}, number(well)), muted(` / ${number(rows.length)} ${word}`)], healthBar(rows));
}

function problemTally(report?: Report): HTMLElement {
  if (!report) return tile("problems", "Problems", unknown(), bar(1, []));
  const n = report.problems.length;
  return tile("problems", "Problems", [h("strong", n ? "alarm" : "", number(n)), muted(n === 1 ? " root cause" : " root causes")], bar(1, [[n ? "bad" : "good", 1]]));
}

function problemLines(report: Report): Child {
  const { problems } = report;
  if (!problems.length) return blank(allWell(report));
  return [
    h("ol", "briefs", problems.slice(0, mostProblems).map(({ cause, summary, fixes, chain: [head] }) => head &&
      h("li", {}, h("a", { href: href({ ...toObject(head), tab: "" }) },
        h("div", {}, h("span", "cause", cause), h("span", "name", `${head.kind.toLowerCase()}/${head.name}`), muted(head.namespace)),
        h("p", {}, summary),
        fixes?.[0] && h("p", "hint", h("b", {}, "Fix"), fixes[0].summary))))),
    problems.length > mostProblems && h("p", "more muted", `And ${counted(problems.length - mostProblems, "more problem")}.`),
  ];
}

const loads = memo((nodes: Row[], _version: number) =>
  nodes.slice(0, mostSquares).map((node) => {
    const share = (resource: "cpu" | "memory") => total(podsOn(node), resource) / (node[resource] || 1);
    return { node, cpu: share("cpu"), memory: share("memory") };
  }));

function nodeMap(nodes: Row[]): Child {
  const known = seesAll("Pod", "");
  const percent = (share: number) => `${Math.round(100 * share)}%`;
  const cells = loads(nodes, live.version).map(({ node, cpu, memory }) => {
    const title = `${node.name}: ${node.status}${known ? `; ${percent(cpu)} of CPU and ${percent(memory)} of memory requested` : ""}`;
    const common = { href: href(toObject(node)), title };
    if (nodes.length > mostTiles) return h("a", { ...common, class: node.health, tabindex: -1, style: `--load: ${percent(known ? Math.min(Math.max(cpu, memory), 1) : 0)}` });
    return h("a", common, h("span", `status ${node.health}`, node.name), known && [bar(1, [["used", cpu]]), bar(1, [["memory", memory]])]);
  });
  const legend = nodes.length > mostTiles ? "The stronger the blue, the more is requested." : "The bars are CPU and memory requested.";
  return [
    h("div", nodes.length > mostTiles ? "heat" : "machines", cells),
    h("p", "more muted", known ? legend : "What is requested of them is not known.", nodes.length > mostSquares && ` These are the first ${number(mostSquares)}.`),
  ];
}
