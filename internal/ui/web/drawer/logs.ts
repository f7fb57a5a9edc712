import { type Query, messageOf, readText, request, sleep } from "../api";
import { type Child, h, valueOf } from "../dom";
import { redraw } from "../frame";
import type { Container } from "../model";
import { keep } from "../questions";
import { route } from "../route";
import { blank, muted, unseen } from "../widgets";

const mostCharacters = 256 * 1024;
const terminalCodes = /\x1b\[[\d;?]*[a-zA-Z]/g;

interface Log {
  text: string;
  state: "Loading…" | "Following" | "Reconnecting…" | "Ended";
  error?: string;
}

let choice = { pod: "", container: "", previous: false };

export function logs(pod: Query, containers: Container[]): Child {
  if (choice.pod !== route.open) choice = { pod: route.open, container: (containers.find((container) => container.foremost) ?? containers[0])?.name ?? "", previous: false };
  const query = { ...pod, container: choice.container, previous: String(choice.previous) };
  // Each run of a container has a log of its own.
  const run = containers.find((container) => container.name === choice.container);
  const lasts = !choice.previous && !!run?.status.startsWith("Running");
  const log = keep<Log>(JSON.stringify(["log", query, run?.restarts, lasts]), { text: "", state: "Loading…" }, (log, signal) => follow(log, query, lasts, signal));
  const choose = (change: Partial<typeof choice>) => {
    Object.assign(choice, change);
    redraw();
  };
  return [
    h("div", "controls",
      h("select", { "aria-label": "Container", onchange: (event) => choose({ container: valueOf(event) }) },
        containers.map(({ name }) => h("option", { value: name, selected: name === choice.container }, name))),
      h("button", { "aria-pressed": String(choice.previous), onclick: () => choose({ previous: !choice.previous }) }, "Previous run"),
      !log.error && muted(log.state)),
    log.error && unseen(`Not known: ${log.error}`),
    log.text ? h("div", { class: "tail", tabindex: 0, role: "log" }, h("pre", {}, log.text)) : !log.error && log.state !== "Loading…" && blank("The log is empty."),
  ];
}

/** The stream of a container that still runs can end too, as when a proxy finds it idle. */
async function follow(log: Log, query: Query, lasts: boolean, signal: AbortSignal) {
  for (; !signal.aborted && log.state !== "Ended"; await sleep(2000)) {
    try {
      const response = await request("log", query, signal);
      Object.assign(log, { text: "", state: "Following", error: undefined });
      redraw();
      await readText(response, (text) => {
        log.text = (log.text + text.replace(terminalCodes, "")).replace(/\r\n|\r(?!$)/g, "\n").slice(-mostCharacters);
        redraw();
      });
      log.state = lasts ? "Reconnecting…" : "Ended";
    } catch (error) {
      if (log.state === "Following") log.state = "Reconnecting…";
      else log.error = messageOf(error);
    }
    redraw();
  }
}
