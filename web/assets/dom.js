// Builds elements. Strings only ever become text nodes or attribute values, so no text can turn into markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number | boolean | null | undefined | (() => unknown)>} Attributes */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes] A string is the class. A function listens to the event of that name.
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes | string} [attributes]
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} E
 * @param {E} element
 * @param {Attributes | string} attributes
 * @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value === true) element.setAttribute(name, "");
    else if (value || value === 0) element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * Gives an element these children. Those that it has already stay in place, and keep their focus and selection.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  const nodes = children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
  const wanted = new Set(nodes);
  for (const node of [...parent.childNodes]) if (!wanted.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

/**
 * A function that tells whether it is given other values than the last time.
 * @returns {(...values: unknown[]) => boolean}
 */
export function changeDetector() {
  /** @type {unknown[] | undefined} */
  let last;
  return (...values) => {
    const isSame = last?.length === values.length && last.every((value, place) => value === values[place]);
    last = values;
    return !isSame;
  };
}

/**
 * A function that fills `parent` anew only when it is given another key, or list of keys, than the last time.
 * @param {Element} parent
 * @returns {(key: unknown, build: () => Child[]) => void}
 */
export function refill(parent) {
  const differs = changeDetector();
  return (key, build) => {
    if (differs(...[key].flat())) fill(parent, ...build());
  };
}

/**
 * A function that gives each key one element, which is filled anew only when its version differs. Those that are not
 * asked for between two calls of `sweep` are forgotten.
 */
export function keptElements() {
  /** @type {Map<string, {element: HTMLElement, show: ReturnType<typeof refill>}>[]} */
  let [earlier, latest] = [new Map(), new Map()];
  return {
    /**
     * @param {string} key
     * @param {() => HTMLElement} create
     */
    get(key, create) {
      let kept = latest.get(key) ?? earlier.get(key);
      if (!kept) {
        const element = create();
        kept = { element, show: refill(element) };
      }
      latest.set(key, kept);
      return kept;
    },
    sweep() {
      [earlier, latest] = [latest, new Map()];
    },
  };
}

let lastId = 0;

export function uniqueId() {
  return `id-${++lastId}`;
}
