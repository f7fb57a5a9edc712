// Keeps the rows up to date from the server's stream.

import { Refusal, readText, request, sleep } from "./api";
import { redraw } from "./frame";
import type { Row, Sight, Update } from "./model";

export const live = {
  state: "connecting" as "connecting" | "live" | "disconnected" | "unauthorized",
  server: "",
  sight: {} as Record<string, Sight>,
  rows: new Map<string, Row>(),
  /** Counts the updates that changed rows. */
  version: 0,
  /** Counts all updates. */
  news: 0,
};

let connection: AbortController | undefined;

export function disconnect() {
  connection?.abort();
}

export async function connect() {
  disconnect();
  const { signal } = (connection = new AbortController());
  for (; !signal.aborted; await sleep(1000)) {
    const error = await follow(signal).catch((error: unknown) => error);
    if (signal.aborted) return;
    live.state = error instanceof Refusal && error.status === 401 ? "unauthorized" : "disconnected";
    redraw();
    if (live.state === "unauthorized") return;
  }
}

async function follow(signal: AbortSignal) {
  let [partial, first] = ["", true];
  await readText(await request("stream", {}, signal), (text) => {
    const lines = text.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      apply(JSON.parse(line) as Update, first);
      first = false;
    }
  });
}

function apply(update: Update, whole: boolean) {
  if (whole) live.rows.clear();
  for (const uid of update.gone ?? []) live.rows.delete(uid);
  for (const row of update.rows ?? []) live.rows.set(row.uid, row);
  if (whole || update.rows || update.gone) live.version++;
  live.news++;
  live.state = "live";
  live.server = update.server;
  live.sight = update.sight;
  redraw();
}

export const sightOf = (kind: string): Sight => live.sight[kind] ?? (live.server ? { refused: `the cluster has no kind ${kind}` } : { loading: true });

/** Whether every object of a kind is known, in a namespace or with "" in all. */
export function seesAll(kind: string, namespace: string): boolean {
  const { loading, refused, only } = sightOf(kind);
  return !loading && !refused && (!only || only === namespace);
}
