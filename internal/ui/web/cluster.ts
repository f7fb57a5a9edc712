// The rows, sorted and filed by kind, owner and node.

import { memo } from "./frame";
import type { Row } from "./model";
import { pathOf } from "./route";
import { live } from "./stream";

export const workloadKinds = ["Deployment", "StatefulSet", "DaemonSet", "CronJob", "Job", "ReplicaSet"];

const sortKeys = new WeakMap<Row, string>();

/** Puts node-2 before node-10, at a fraction of a collator's cost. */
function sortKey(row: Row): string {
  let key = sortKeys.get(row);
  if (key === undefined) sortKeys.set(row, (key = `${row.namespace ?? ""} ${row.name.replace(/(?<=-)\d+$/, (digits) => digits.padStart(10, "0"))}`));
  return key;
}

function file(index: Map<string, Row[]>, key: string | undefined, row: Row) {
  if (key && !index.get(key)?.push(row)) index.set(key, [row]);
}

const build = memo((_version: number) => {
  const sorted = Array.from(live.rows.values(), (row) => ({ row, key: sortKey(row) })).sort((a, b) => (a.key < b.key ? -1 : Number(a.key > b.key)));
  const [byKind, byOwner, byNode] = [new Map<string, Row[]>(), new Map<string, Row[]>(), new Map<string, Row[]>()];
  const workloads: Row[] = [];
  for (const { row } of sorted) {
    file(byKind, row.kind, row);
    file(byOwner, row.owner, row);
    if (!row.finished) file(byNode, row.node, row);
    if (workloadKinds.includes(row.kind) && !live.rows.has(row.owner ?? "")) workloads.push(row);
  }
  for (const owned of byOwner.values()) {
    if (owned[0]?.kind !== "Pod") owned.sort((a, b) => Number(b.revision ?? 0) - Number(a.revision ?? 0) || b.created - a.created);
  }
  return { byKind, byOwner, byNode, workloads };
});

const none: Row[] = [];
export const ofKind = (kind: string) => build(live.version).byKind.get(kind) ?? none;
/** Revisions and runs come newest first. */
export const ownedBy = (owner: Row) => build(live.version).byOwner.get(owner.uid) ?? none;
export const podsOn = (node: Row) => build(live.version).byNode.get(node.name) ?? none;
/** Those that no other row owns. */
export const workloads = () => build(live.version).workloads;

/** Goes down two levels, which is all that the workload kinds have, so that a ring of owners ends. */
export function podsOf(row: Row): Row[] {
  if (row.kind === "Node") return podsOn(row);
  if (row.kind === "Pod") return [row];
  return ownedBy(row)
    .flatMap((child) => (child.kind === "Pod" ? child : ownedBy(child)))
    .filter((child) => child.kind === "Pod");
}

export const rowAt = (path: string) => find(path, live.version);
const find = memo((path: string, _version: number) => ofKind(path.split("/", 1)[0] ?? "").find((row) => pathOf(row) === path));

export const total = (rows: Row[], field: "cpu" | "memory") => rows.reduce((sum, row) => sum + (row.finished ? 0 : (row[field] ?? 0)), 0);
export const within = (rows: Row[], namespace: string) => (namespace ? rows.filter((row) => row.namespace === namespace) : rows);
export const isTroubled = (row: Row) => row.health === "bad" || row.health === "busy";

/** Returns a test for whether a text has every word of a filter. */
export function having(filter: string): (text: string) => boolean {
  const words = filter.toLowerCase().split(/\s+/).filter(Boolean);
  return (text) => {
    const lower = text.toLowerCase();
    return words.every((word) => lower.includes(word));
  };
}

export function matching(filter: string, troubleOnly: boolean): (row: Row) => boolean {
  const matches = having(filter);
  return (row) =>
    (!troubleOnly || isTroubled(row)) && (!filter || matches([row.namespace, `${row.kind}/${row.name}`, row.status, row.node, row.images, row.zone].join(" ")));
}
