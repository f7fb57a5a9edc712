import { type Child, h } from "../dom";
import { copyButton } from "../explanation";

/** A longer text is left plain, so that it stays one node. */
const mostColoured = 1500;

export function yaml(text: string): HTMLElement {
  const lines = text.split(/^/m);
  return h("div", "script", h("pre", "code", lines.length > mostColoured ? text : coloured(lines)), copyButton(text));
}

function coloured(lines: string[]): Child {
  // Inside a block of text, what looks like a key is none.
  let blockIndent = Infinity;
  return lines.map((line) => {
    if (line.search(/\S|$/) > blockIndent) return line;
    if (line.startsWith("#")) return h("span", "muted", line);
    const [, lead = "", key, rest = ""] = /^([ -]*)([\w./-]+)(:\s.*)/s.exec(line) ?? [];
    blockIndent = /^: [|>]/.test(rest) ? lead.length : Infinity;
    return key ? [lead, h("span", "field", key), rest] : line;
  });
}
