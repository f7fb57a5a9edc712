import { having } from "../cluster";
import { h } from "../dom";
import { allWell, problemCard, remarks } from "../explanation";
import { counted } from "../format";
import type { Problem, Report } from "../model";
import { type Answer, ask } from "../questions";
import { route } from "../route";
import { sightOf } from "../stream";
import { answered, blank } from "../widgets";

const mostShown = 50;

/** The survey, as far as it touches the chosen namespace. */
export function survey(): Answer<Report> {
  const [answer, { only }] = [ask("problems"), sightOf("Pod")];
  if (only && route.ns && route.ns !== only) return { error: `only the namespace ${only} is read` };
  if (!answer.value || !route.ns) return answer;
  const touches = ({ chain, affected = [] }: Problem) => [...chain, ...affected].some((ref) => ref.namespace === route.ns || (ref.kind === "Namespace" && ref.name === route.ns));
  return { value: { ...answer.value, problems: answer.value.problems.filter(touches) } };
}

export function problemsView(): HTMLElement {
  const matches = having(route.q);
  const wordsOf = ({ cause, summary, chain, affected = [] }: Problem) => [cause, summary, ...[...chain, ...affected].map((ref) => `${ref.namespace ?? ""} ${ref.kind}/${ref.name}`)].join(" ");
  return h("div", { id: "sheet", class: "sheet problems", "data-key": "problems", tabindex: 0 }, answered(survey(), (report) => {
    const found = report.problems.filter((problem) => matches(wordsOf(problem)));
    return [
      found.slice(0, mostShown).map(problemCard),
      found.length > mostShown && blank(`And ${counted(found.length - mostShown, "more problem")}. Narrow them with the filter or a namespace.`),
      found.length === 0 && blank(report.problems.length ? "No problem matches." : allWell(report)),
      remarks(report),
    ];
  }));
}
