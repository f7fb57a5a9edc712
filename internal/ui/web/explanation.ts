// Shows what `proa why` would say.

import { type Child, h } from "./dom";
import { counted, number } from "./format";
import { redraw } from "./frame";
import { icon } from "./icons";
import type { Problem, Report } from "./model";
import { link, muted, unseen } from "./widgets";

const mostRows = 8;
const mostAffected = 6;

export function problemCard(problem: Problem): HTMLElement {
  const { affected = [], evidence = [], fixes = [], table, logs } = problem;
  const rows = table?.rows ?? [];
  return h("article", "problem",
    h("header", {}, h("span", "cause", problem.cause), muted(problem.chain[0]?.namespace)),
    h("h2", {}, problem.summary),
    h("ol", "chain", problem.chain.map((step) => h("li", {}, link(step), muted(step.state)))),
    evidence.length > 0 && h("ul", "evidence", evidence.map((line) => h("li", {}, line))),
    table && h("div", "table", h("table", {},
      h("thead", {}, h("tr", {}, table.columns.map((title) => h("th", {}, title)))),
      h("tbody", {}, rows.slice(0, mostRows).map((cells) => h("tr", {}, cells.map((cell) => h("td", {}, cell))))))),
    rows.length > mostRows && h("p", "muted", `And ${counted(rows.length - mostRows, "more row")}.`),
    logs && h("pre", "code", logs.join("\n")),
    affected.length > 0 && h("p", "affected", muted("Also affected"), affected.slice(0, mostAffected).map((ref) => link(ref)),
      affected.length > mostAffected && muted(`and ${number(affected.length - mostAffected)} more`)),
    fixes.map((fix, i) => h("div", "fix",
      h("p", {}, h("b", {}, i ? "Or" : "Fix"), fix.summary, fix.blanks && muted(` Fill in ${fix.blanks.join(", ")}.`)),
      fix.script && h("div", "script", h("pre", "code", fix.script), copyButton(fix.script)))));
}

export function remarks({ notes = [], unseen: missed = [] }: Report): Child {
  return [notes.map((note) => h("p", "note", note)), missed.length > 0 && unseen("Not looked at, so there may be more:", h("ul", {}, missed.map((line) => h("li", {}, line))))];
}

export const allWell = (report: Report) => h("p", "well", icon("check"), report.unseen ? "No problem found in what could be read." : "No problem found.");

let copied = "";

export function copyButton(text: string): HTMLElement {
  const onclick = async () => {
    await navigator.clipboard.writeText(text);
    copied = text;
    redraw();
    setTimeout(() => (copied = ""), 1000);
  };
  return h("button", { class: "copy", onclick }, copied === text ? "Copied" : "Copy");
}
