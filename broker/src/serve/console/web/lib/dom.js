// Builds elements. A string is always text here, so nothing from an event can become markup.

/** @typedef {Node | string | number | false | null | undefined} Leaf */
/** @typedef {Leaf | Leaf[] | (Leaf | Leaf[])[]} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | ((event: any) => unknown)>} Attributes */

/**
 * An attribute that is a function listens: `onclick` to `click`.
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes | string} [attributes] A string is the class.
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return build(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Attributes | string} [attributes]
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function build(element, attributes, children) {
  const all = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(all)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value === true) element.setAttribute(name, "");
    else if (value !== false && value != null) element.setAttribute(name, String(value));
  }
  return fill(element, ...children);
}

/**
 * Replaces an element's children.
 * @template {Element} E
 * @param {E} element
 * @param {...Child} children
 */
export function fill(element, ...children) {
  const nodes = children.flat(2).filter((it) => it !== false && it != null && it !== "");
  element.replaceChildren(...nodes.map((it) => (it instanceof Node ? it : String(it))));
  return element;
}

/**
 * Like `fill`, for what is drawn again and again: it keeps the selection and the row in focus.
 * @param {Element} element
 * @param {...Child} children
 */
export function refill(element, ...children) {
  const next = fill(/** @type {Element} */ (element.cloneNode()), ...children);
  if (next.isEqualNode(element)) return;
  const focusable = () => [...element.querySelectorAll("a, button, [tabindex]")];
  const focused = document.activeElement ? focusable().indexOf(document.activeElement) : -1;
  element.replaceChildren(...next.childNodes);
  const again = focusable()[focused];
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/**
 * The address of a page, as in `link("subscriptions", "late")`.
 * @param {string} page
 * @param {string} [name]
 * @param {Record<string, string>} [search]
 */
export function link(page, name = "", search = {}) {
  const query = new URLSearchParams(Object.entries(search).filter(([, value]) => value)).toString();
  return `#/${page}${name && `/${encodeURIComponent(name)}`}${query && `?${query}`}`;
}
