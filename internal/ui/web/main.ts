import { takeToken } from "./api";
import { patch } from "./dom";
import { capitalized } from "./format";
import { paintWith, redraw } from "./frame";
import { onKey } from "./keyboard";
import { restoreScroll } from "./list";
import { dropUnwanted } from "./questions";
import { followAddress, route } from "./route";
import { shell } from "./shell";
import { connect, disconnect } from "./stream";
import { restoreTheme } from "./theme";

restoreTheme();
takeToken();
void connect();

paintWith(() => {
  const shown = document.getElementById("app");
  if (shown) patch(shown, shell());
  document.title = `${capitalized(route.view)} · Proa`;
  restoreScroll();
  dropUnwanted();
});

addEventListener("keydown", onKey);
addEventListener("resize", redraw);
addEventListener("hashchange", () => (takeToken() ? void connect() : followAddress()));
// A browser allows a server six connections, which hidden tabs must not use up.
document.addEventListener("visibilitychange", () => (document.hidden ? disconnect() : void connect()));
// For the ages.
setInterval(redraw, 1000);
