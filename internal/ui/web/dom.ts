// The only place that makes elements. A string always becomes a text node.

export type Child = Node | string | number | false | null | undefined | Child[];

const handlers = ["onclick", "oninput", "onchange", "onscroll"] as const;

type Handlers = { [name in (typeof handlers)[number]]?: (event: Event) => void };
type Attributes = Handlers & { [name: string]: string | number | boolean | undefined | ((event: Event) => void) };

export function h(tag: string, attributes: Attributes | string = {}, ...children: Child[]): HTMLElement {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(tag: string, attributes: Attributes | string = {}, ...children: Child[]): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/** A string for attributes is the class. */
function fill<E extends HTMLElement | SVGElement>(element: E, attributes: Attributes | string, children: Child[]): E {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") Object.assign(element, { [name]: value });
    else if (value !== undefined && value !== false) set(element, name, value === true ? "" : String(value));
  }
  append(element, children);
  return element;
}

function set(element: HTMLElement | SVGElement, name: string, value: string) {
  // The content security policy refuses a style attribute, but not the object behind it.
  if (name === "style") element.style.cssText = value;
  else element.setAttribute(name, value);
}

function append(parent: Element, child: Child) {
  if (Array.isArray(child)) for (const each of child) append(parent, each);
  else if (child || child === 0) parent.append(typeof child === "number" ? String(child) : child);
}

/**
 * Makes what is shown equal to what is wanted, and so keeps focus, selection and scrolling.
 * An element is replaced only if its tag or its data-key differs.
 */
export function patch(shown: ChildNode, wanted: ChildNode) {
  if (shown.nodeName !== wanted.nodeName || keyOf(shown) !== keyOf(wanted)) return shown.replaceWith(wanted);
  if (!isElement(shown) || !isElement(wanted)) {
    if (shown.nodeValue === wanted.nodeValue) return;
    // To append keeps what is selected.
    if (shown instanceof Text && wanted.nodeValue?.startsWith(shown.data)) shown.appendData(wanted.nodeValue.slice(shown.length));
    else shown.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of shown.getAttributeNames()) {
    // A dialog's being open is the browser's to keep.
    if (!wanted.hasAttribute(name) && name !== "open") shown.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (shown.getAttribute(name) !== value) set(shown, name, value);
  }
  for (const name of handlers) Object.assign(shown, { [name]: wanted[name] });
  const value = isField(wanted) ? wanted.value : "";
  const [old, fresh] = [[...shown.childNodes], [...wanted.childNodes]];
  fresh.forEach((child, i) => (old[i] ? patch(old[i], child) : shown.append(child)));
  for (const extra of old.slice(fresh.length)) extra.remove();
  if (isField(shown) && shown.value !== value) shown.value = value;
}

const isElement = (node: Node) => node instanceof HTMLElement || node instanceof SVGElement;
const keyOf = (node: Node) => (isElement(node) ? node.dataset["key"] : undefined);
export const isField = (node: unknown) => node instanceof HTMLInputElement || node instanceof HTMLSelectElement;
export const valueOf = (event: Event) => (isField(event.target) ? event.target.value : "");
export const focus = (id: string) => document.getElementById(id)?.focus();
