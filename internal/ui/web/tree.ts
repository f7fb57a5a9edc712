import { matching } from "./cluster";
import { type Item, folds } from "./list";
import type { Row } from "./model";
import { route } from "./route";

/** Owners can form a ring. */
const deepest = 2;

/** Flattens what is expanded. A row that fails the filter stays, and opens, if one beneath it passes. */
export function tree(roots: Row[], childrenOf: (row: Row) => Row[], opensAtFirst: (row: Row) => boolean): Item<Row>[] {
  const matches = matching(route.q, route.trouble !== "");
  const below = (row: Row, depth: number) => (depth < deepest ? childrenOf(row) : []);
  const leadsToMatch = (row: Row, depth: number): boolean => matches(row) || below(row, depth).some((child) => leadsToMatch(child, depth + 1));
  const items: Item<Row>[] = [];
  const add = (row: Row, depth: number, underMatch: boolean) => {
    if (!underMatch && !leadsToMatch(row, depth)) return;
    const [children, shownWhole] = [below(row, depth), underMatch || matches(row)];
    const expanded = children.length ? (folds.expanded.get(row.uid) ?? (!shownWhole || opensAtFirst(row))) : undefined;
    items.push({ key: row.uid, value: row, opens: row, depth, expanded });
    if (expanded) for (const child of children) add(child, depth + 1, shownWhole && !route.trouble);
  };
  for (const root of roots) add(root, 0, false);
  return items;
}
