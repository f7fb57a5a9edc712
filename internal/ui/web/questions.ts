// Answers that the server works out on request. A question is kept fresh for as long as each
// drawing of the page asks it, and no longer.

import { type Query, Refusal, messageOf, request, sleep } from "./api";
import { redraw } from "./frame";
import type { Detail, Report, Sample, Timeline } from "./model";
import { live } from "./stream";

export interface Answer<T> {
  value?: T;
  error?: string;
}

interface Answers {
  problems: Report;
  why: Report;
  object: Detail;
  events: Timeline;
  usage: Sample[];
}

const running = new Map<string, { state: unknown; stop: AbortController; wanted: boolean }>();

/** Returns the state of some work, which begins if it has not. */
export function keep<T>(key: string, state: T, work: (state: T, signal: AbortSignal) => Promise<void>): T {
  let found = running.get(key);
  if (!found) {
    running.set(key, (found = { state, stop: new AbortController(), wanted: true }));
    void work(state, found.stop.signal);
  }
  found.wanted = true;
  return found.state as T;
}

/** Ends the work that nothing has asked for since the last call. */
export function dropUnwanted() {
  for (const [key, work] of running) {
    if (!work.wanted) {
      work.stop.abort();
      running.delete(key);
    }
    work.wanted = false;
  }
}

export function ask<P extends keyof Answers>(path: P, query: Query = {}): Answer<Answers[P]> {
  return keep<Answer<Answers[P]>>(JSON.stringify([path, query]), {}, async (answer, signal) => {
    while (!signal.aborted) {
      const [began, news] = [performance.now(), live.news];
      try {
        const value = (await (await request(path, query, signal)).json()) as Answers[P];
        Object.assign(answer, { value, error: undefined });
      } catch (error) {
        // While the cluster is away the page says so, and what was last known is most wanted.
        const kept = path === "problems" && answer.value && error instanceof Refusal && error.status === 502;
        if (!kept) Object.assign(answer, { value: undefined, error: messageOf(error) });
      }
      redraw();
      // A slow answer is asked for seldom. Time alone can change one too.
      await sleep(Math.min(2 * (performance.now() - began), 5000));
      const stale = () => performance.now() - began > (path === "usage" ? 5000 : 10_000) || (path !== "usage" && live.news !== news);
      do await sleep(500);
      while (!signal.aborted && (document.hidden || !stale()));
    }
  });
}
