import { ofKind, podsOn, total, within } from "../cluster";
import { type Child, h } from "../dom";
import { type Resource, age, amounts } from "../format";
import { memo } from "../frame";
import { type Column, folds, list } from "../list";
import type { Row } from "../model";
import { route } from "../route";
import { live, seesAll } from "../stream";
import { tree } from "../tree";
import { kindTag, meter, muted, noRows, squares, status } from "../widgets";

const shownOn = (row: Row) => (row.kind === "Node" ? within(podsOn(row), route.ns) : []);

/** A node's are those of all namespaces, whichever is chosen, since they all take its room. */
function requests(row: Row, resource: Resource): Child {
  const spell = amounts[resource];
  if (row.kind === "Pod") return muted(row[resource] ? spell(row[resource]) : "–");
  return seesAll("Pod", "") ? meter(total(podsOn(row), resource), row[resource] ?? 0, resource) : muted(`unknown / ${spell(row[resource] ?? 0)}`);
}

const columns: Column<Row>[] = [
  { title: "Name", width: "minmax(160px, 2.8fr)", cell: (row) => [h("span", "name", row.name), row.zone && kindTag(row.zone)] },
  { title: "Status", width: "minmax(100px, 1.6fr)", cell: status },
  { title: "CPU requested", width: "minmax(110px, 1.2fr)", cell: (row) => requests(row, "cpu") },
  { title: "Memory requested", width: "minmax(160px, 1.4fr)", cell: (row) => requests(row, "memory") },
  { title: "Pod slots", width: "96px", minor: true, cell: (row) => row.kind === "Node" && seesAll("Pod", "") && meter(podsOn(row).length, row.pods ?? 0, "pods") },
  { title: "Pods", width: "142px", minor: true, cell: (row) => (row.kind === "Pod" ? muted(`in ${row.namespace}`) : squares(shownOn(row), 42)) },
  { title: "Age", width: "44px", minor: true, cell: (row) => muted(age(row.created)) },
];

const items = memo((..._inputs: unknown[]) => tree(ofKind("Node"), shownOn, () => false));

export const nodesView = () => list(columns, items(live.version, folds.version, route), noRows("Node", "", route.q || route.trouble ? "No node matches." : "There are no nodes."));
