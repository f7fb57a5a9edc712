import type { Query } from "../api";
import { usagePlot } from "../charts";
import { isTroubled, ownedBy, podsOf, total } from "../cluster";
import { type Child, h } from "../dom";
import { allWell, problemCard, remarks } from "../explanation";
import { age, counted } from "../format";
import type { Container, Row } from "../model";
import { ask } from "../questions";
import { live, seesAll } from "../stream";
import { answered, kindTag, link, muted, rollout, section, status } from "../widgets";

const mostRelated = 30;
const mostProblems = 10;

export function summary(ref: Query, row?: Row): Child {
  const detail = ask("object", ref);
  const labels = Object.entries(detail.value?.labels ?? {});
  return [
    h("section", "verdict", answered(ask("why", ref), (report) => [
      report.problems.length ? report.problems.slice(0, mostProblems).map(problemCard) : allWell(report),
      report.problems.length > mostProblems && muted(`And ${counted(report.problems.length - mostProblems, "more problem")}.`),
      remarks(report),
    ])),
    row && [facts(row), !["CronJob", "Namespace"].includes(row.kind) && usage(ref, row), related(row)],
    detail.value?.containers && section("Containers", h("ul", "lines", detail.value.containers.map(containerLine))),
    labels.length > 0 && section("Labels", h("div", "labels", labels.map(([key, value]) => h("code", {}, muted(`${key}=`), value)))),
  ];
}

function facts(row: Row): HTMLElement {
  const owner = live.rows.get(row.owner ?? "");
  const all: [string, Child][] = [
    ["Age", age(row.created)],
    ["Owner", owner && link(owner)],
    ["Node", row.node && link({ kind: "Node", name: row.node }, row.node)],
    ["Zone", row.zone],
    [row.schedule ? "Schedule" : "Rollout", row.images && rollout(row)],
    ["Revision", row.revision],
    ["Images", row.images && h("code", {}, row.images)],
  ];
  return h("dl", "facts", all.map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))));
}

function usage(ref: Query, row: Row): HTMLElement {
  const [answer, pods] = [ask("usage", ref), podsOf(row)];
  const known = seesAll("Pod", row.namespace ?? "") && (row.kind !== "Deployment" || seesAll("ReplicaSet", row.namespace ?? ""));
  return h("section", "plots", (["cpu", "memory"] as const).map((resource) =>
    usagePlot(resource, answer, { requested: known ? total(pods, resource) : undefined, allocatable: row.kind === "Node" ? row[resource] : undefined })));
}

function related(row: Row): Child {
  const line = (each: Row) =>
    h("li", {}, link(each, each.name), each.revision && kindTag(`Revision ${each.revision}`), h("code", "muted", each.images ?? (row.kind === "Node" ? each.namespace : each.node)), status(each));
  const group = (title: string, rows: Row[]) =>
    rows.length > 0 && section(title, h("ul", "lines", rows.slice(0, mostRelated).map(line)), rows.length > mostRelated && h("p", "muted", `And ${rows.length - mostRelated} more.`));
  const pods = row.kind === "Pod" ? [] : podsOf(row).toSorted((a, b) => Number(isTroubled(b)) - Number(isTroubled(a)));
  return [group(row.kind === "CronJob" ? "Jobs" : "Revisions", ownedBy(row).filter((child) => child.kind !== "Pod" && row.kind !== "Node")), group("Pods", pods)];
}

function containerLine(container: Container): HTMLElement {
  return h("li", {},
    h("span", "name", container.name), container.init && kindTag("Init"), h("code", "muted", container.image),
    container.restarts > 0 && muted(counted(container.restarts, "restart")), status(container));
}
