import { matching, ofKind, within } from "../cluster";
import { h } from "../dom";
import { age, amounts } from "../format";
import { memo } from "../frame";
import { type Column, list } from "../list";
import type { Row } from "../model";
import { route } from "../route";
import { live } from "../stream";
import { muted, noRows, status } from "../widgets";

const columns: Column<Row>[] = [
  { title: "Name", width: "minmax(100px, 3fr)", cell: (pod) => h("span", "name", pod.name) },
  { title: "Namespace", width: "minmax(40px, 1fr)", cell: (pod) => muted(pod.namespace) },
  { title: "Status", width: "minmax(110px, 1.5fr)", cell: status },
  { title: "Ready", width: "52px", minor: true, cell: (pod) => `${pod.ready ?? 0}/${pod.wanted ?? 0}` },
  { title: "Restarts", width: "64px", minor: true, cell: (pod) => pod.restarts ?? muted(0) },
  { title: "CPU req.", width: "68px", minor: true, cell: (pod) => (pod.cpu ? amounts.cpu(pod.cpu) : muted("–")) },
  { title: "Memory req.", width: "90px", minor: true, cell: (pod) => (pod.memory ? amounts.memory(pod.memory) : muted("–")) },
  { title: "Node", width: "minmax(90px, 1fr)", minor: true, cell: (pod) => muted(pod.node ?? "–") },
  { title: "Age", width: "44px", cell: (pod) => muted(age(pod.created)) },
];

const items = memo((..._inputs: unknown[]) =>
  within(ofKind("Pod"), route.ns)
    .filter(matching(route.q, route.trouble !== ""))
    .map((pod) => ({ key: pod.uid, value: pod, opens: pod })));

export const podsView = () => list(columns, items(live.version, route), noRows("Pod", route.ns, route.q || route.trouble ? "No Pod matches." : "There are no Pods."));
