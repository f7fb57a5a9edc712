// Says what the page cannot see, and when what it shows is old.

import { type Child, h } from "./dom";
import { icon } from "./icons";
import type { Health, Sight } from "./model";
import { live } from "./stream";

const lists = new Intl.ListFormat("en-GB");
const kindsThat = (test: (sight: Sight) => unknown) => lists.format(Object.entries(live.sight).flatMap(([kind, sight]) => (test(sight) ? `${kind}s` : [])));
const first = (field: "lost" | "only") => Object.values(live.sight).find((sight) => sight[field])?.[field];

export function connection(): { health: Health; status: string } {
  if (live.state === "connecting") return { health: "busy", status: "Connecting" };
  if (live.state !== "live" || first("lost")) return { health: "bad", status: "Disconnected" };
  return kindsThat((sight) => sight.loading) ? { health: "busy", status: "Loading" } : { health: "good", status: "Live" };
}

export function notices(): HTMLElement {
  const notice = (health: Health, ...text: Child[]) => h("p", `notice ${health}`, icon(health === "bad" ? "problems" : "unseen"), h("span", {}, text));
  const [refused, narrowed, unwatched] = [kindsThat((sight) => sight.refused), kindsThat((sight) => sight.only), kindsThat((sight) => sight.unwatched)];
  const stale = "What is shown may be out of date. Trying again.";
  return h("div", { class: "notices", role: "status" },
    live.state === "disconnected" ? notice("bad", h("b", {}, "proa ui does not answer. "), stale) : first("lost") && notice("bad", h("b", {}, "The cluster cannot be read. "), `${stale} (${first("lost")})`),
    (refused || narrowed || unwatched) && notice("busy", h("b", {}, "This is not the whole cluster. "),
      refused && `You may not list ${refused}. `,
      narrowed && `${narrowed} are those of the namespace ${first("only")} alone. `,
      unwatched && `You may not watch ${unwatched}, so they are read every 30 s.`));
}
