// Builds elements, and brings the page up to date without replacing what is in use.

const svgTags = new Set(["svg", "use", "rect", "title"]);

/**
 * Returns an element. A child that is a string is always text, never markup. The one attribute that is a function is onclick.
 * @param {string} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") clicks.set(element, value);
    else if (isGiven(value)) element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/** @type {WeakMap<Node, ((event: MouseEvent) => unknown) | undefined>} */
const clicks = new WeakMap();

document.addEventListener("click", (event) => {
  const handlers = event.composedPath().map((target) => target instanceof Node && clicks.get(target));
  (handlers.find(Boolean) || undefined)?.(event);
});

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {unknown} value */
const isGiven = (value) => value !== false && value !== null && value !== undefined;

/** @type {(child: Child) => Node[]} */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child instanceof Node) return [child];
  return isGiven(child) && child !== "" ? [document.createTextNode(String(child))] : [];
}

/**
 * Makes parent's children look like the given ones. Nodes are matched by their id
 * or data-key, else by position, and kept, so that focus and selection survive.
 * @param {Element} parent
 * @param {...Child} children
 */
export function patch(parent, ...children) {
  const old = new Map(withKeys([...parent.childNodes]));
  const wanted = withKeys(nodesOf(children)).map(([key, fresh]) => {
    const kept = old.get(key);
    old.delete(key);
    return kept ? update(kept, fresh) : fresh;
  });
  for (const node of old.values()) parent.removeChild(node);
  arrange(parent, wanted);
}

/** @type {(nodes: Node[]) => [string, Node][]} */
function withKeys(nodes) {
  const seen = new Map();
  return nodes.map((node) => {
    const kind = `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? node.id) : ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${seen.get(kind)} ${kind}`, node];
  });
}

/** @type {(node: Node, fresh: Node) => Node} */
function update(node, fresh) {
  if (!(node instanceof Element && fresh instanceof Element)) {
    if (node.textContent !== fresh.textContent) node.textContent = fresh.textContent;
    return node;
  }
  clicks.set(node, clicks.get(fresh)); // so that a button acts on what is shown now
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, [...fresh.childNodes]);
  return node;
}

/**
 * Moving a node blurs it, so the one with the focus stays and the others move around it.
 * @type {(parent: Element, wanted: Node[]) => void}
 */
function arrange(parent, wanted) {
  let next = null;
  for (const node of wanted.toReversed()) {
    const inPlace = node.parentNode === parent && node.nextSibling === next;
    if (!inPlace && !node.contains(document.activeElement)) parent.insertBefore(node, next);
    next = node;
  }
}

/**
 * Returns the key of the row that has the focus in a panel.
 * @param {string} panel
 */
export const focusedRow = (panel) =>
  document.activeElement?.closest(`#${panel} [data-row]`)?.getAttribute("data-key") ?? undefined;
