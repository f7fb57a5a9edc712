import { isTroubled, ownedBy, podsOf, within, workloads } from "../cluster";
import { h } from "../dom";
import { age, counted } from "../format";
import { memo } from "../frame";
import { type Column, folds, list } from "../list";
import type { Row } from "../model";
import { route } from "../route";
import { live } from "../stream";
import { tree } from "../tree";
import { kindTag, muted, noRows, rollout, squares, status } from "../widgets";

/** A troubled workload opens by itself, unless its Pods would bury the rest. */
const fewPods = 8;

const isPod = (row: Row) => row.kind === "Pod";

const columns: Column<Row>[] = [
  { title: "Name", width: "minmax(240px, 3fr)", cell: (row) => [h("span", "name", row.name), !isPod(row) && kindTag(row.kind === "ReplicaSet" && row.revision ? `Revision ${row.revision}` : row.kind)] },
  { title: "Namespace", width: "minmax(90px, .8fr)", minor: true, cell: (row) => !live.rows.has(row.owner ?? "") && muted(row.namespace) },
  { title: "Status", width: "minmax(140px, 1.1fr)", cell: status },
  { title: "Rollout", width: "140px", cell: (row) => (isPod(row) ? !!row.restarts && muted(counted(row.restarts, "restart")) : rollout(row)) },
  { title: "Pods", width: "120px", minor: true, cell: (row) => (isPod(row) ? row.node && muted(`on ${row.node}`) : squares(podsOf(row), 22)) },
  { title: "Images", width: "minmax(100px, 2fr)", minor: true, cell: (row) => h("code", { class: "muted", title: row.images }, row.images) },
  { title: "Age", width: "44px", minor: true, cell: (row) => muted(age(row.created)) },
];

const opensAtFirst = (row: Row) => isTroubled(row) && ownedBy(row).filter(isPod).length <= fewPods;

const items = memo((..._inputs: unknown[]) => tree(within(workloads(), route.ns), ownedBy, opensAtFirst));

export const workloadsView = () =>
  list(columns, items(live.version, folds.version, route), noRows("Deployment", route.ns, route.q || route.trouble ? "No workload matches." : "There are no workloads."));
