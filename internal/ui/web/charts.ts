// Plots of usage, and of when events happened.

import { type Child, h, svg } from "./dom";
import { type Resource, amounts, clock, counted } from "./format";
import type { Sample, Timeline } from "./model";
import type { Answer } from "./questions";
import { muted, unseen } from "./widgets";

/** Samples further apart than this, in seconds, are not joined: nobody was looking in between. */
const longestGap = 45;
const shortestSpan = 120;

/** Each is undefined where it is not known. */
export interface Bounds {
  requested?: number;
  allocatable?: number;
}

export function usagePlot(resource: Resource, answer: Answer<Sample[]>, { requested, allocatable }: Bounds): HTMLElement {
  const [samples, spell] = [answer.value ?? [], amounts[resource]];
  const last = samples.at(-1);
  const current = last && Date.now() / 1000 - last.at < longestGap ? last : undefined;
  const key = (name: string, value?: number) => value !== undefined && h("span", `key ${name}`, `${spell(value)} ${name}`);
  return h("figure", `plot ${resource}`,
    h("figcaption", {},
      h("span", "label", resource === "cpu" ? "CPU" : "Memory"),
      h("span", "reading", h("strong", {}, current ? spell(current[resource]) : "–"), muted(resource === "cpu" && current && current.cpu >= 1000 ? " cores in use" : " in use")),
      h("span", "keys", key("requested", requested), key("allocatable", allocatable))),
    last ? curve(samples, last.at, resource, requested) : h("div", "canvas blank", answer.error ? unseen(`Not known: ${answer.error}`) : answer.value ? "Nothing is measured yet." : "Measuring…"));
}

/** A round number that is at least this much. */
function ceiling(value: number, resource: Resource): number {
  const unit = resource === "cpu" ? 10 ** Math.floor(Math.log10(value)) : 2 ** Math.floor(Math.log2(value)) / 2;
  return Math.ceil(value / unit) * unit;
}

function curve(samples: Sample[], end: number, resource: Resource, requested?: number): Child {
  const span = Math.max(end - (samples[0]?.at ?? end), shortestSpan);
  const top = ceiling(1.1 * Math.max(...samples.map((sample) => sample[resource]), requested ?? 0, resource === "cpu" ? 9 : 2 ** 20), resource);
  const x = (sample: Sample) => (100 * (1 - (end - sample.at) / span)).toFixed(2);
  const y = (value: number) => (100 * (1 - value / top)).toFixed(2);
  const runs: Sample[][] = [];
  for (const sample of samples) {
    const run = runs.at(-1);
    if (run && sample.at - (run.at(-1)?.at ?? 0) <= longestGap) run.push(sample);
    else runs.push([sample]);
  }
  const through = (run: Sample[]) => run.map((sample) => `${x(sample)} ${y(sample[resource])}`).join("L");
  return h("div", "canvas",
    h("div", "scale", [top, top / 2, 0].map((value) => h("span", {}, amounts[resource](value)))),
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": `${resource} in use, ${counted(samples.length, "sample")}` },
      svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
      runs.map((run) => [
        svg("path", { class: "area", d: `M${through(run)}V100H${run[0] ? x(run[0]) : 0}z` }),
        svg("path", { class: "line", d: `M${through(run)}` }),
        svg("path", { class: "point", d: `M${through(run.slice(-1))}h0` }),
      ]),
      requested ? svg("path", { class: "requested", d: `M0 ${y(requested)}H100` }) : false),
    axis(end - span, end));
}

const axis = (from: number, to: number) => h("div", "axis", [from, (from + to) / 2, to].map((at) => h("span", {}, clock(at))));

export function histogram({ normal, warnings, end, step }: Timeline): HTMLElement {
  const tallest = Math.max(...normal.map((n, i) => n + (warnings[i] ?? 0)), 1);
  const start = end - step * normal.length;
  const part = (name: string, n: number) => n > 0 && h("i", { class: name, style: `height: ${((100 * n) / tallest).toFixed(1)}%` });
  return h("figure", "histogram",
    h("div", { class: "bars", role: "img", "aria-label": "events over time" },
      normal.map((n, i) => {
        const warned = warnings[i] ?? 0;
        return h("span", { title: `${clock(start + i * step)}: ${counted(n + warned, "event")}, ${counted(warned, "warning")}` }, part("busy", warned), part("used", n));
      })),
    axis(start, end));
}
