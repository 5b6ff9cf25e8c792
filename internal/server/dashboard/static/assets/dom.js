// Builds elements, and brings the page up to date without replacing what is in use.

const svgTags = new Set(["svg", "use", "rect"]);

/** Returns an element. A child that is a string is always text, never markup. */
export function h(tag, attributes = {}, ...children) {
  const element = svgTags.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (isGiven(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...nodesOf(children));
  return element;
}

export const byId = (id) => document.getElementById(id);

const isGiven = (value) => value !== false && value !== null && value !== undefined;

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => isGiven(child) && child !== "")
    .map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/**
 * Makes parent's children look like the given ones. Nodes are matched by their
 * data-key, else by position, and kept, so that focus and selection survive.
 */
export function patch(parent, ...children) {
  const old = new Map(withKeys([...parent.childNodes]));
  const wanted = withKeys(nodesOf(children)).map(([key, fresh]) => {
    const kept = old.get(key);
    old.delete(key);
    return kept ? update(kept, fresh) : fresh;
  });
  for (const node of old.values()) node.remove();
  arrange(parent, wanted);
}

function withKeys(nodes) {
  const seen = new Map();
  return nodes.map((node) => {
    const kind = `${node.nodeName} ${node.dataset?.key ?? ""}`;
    seen.set(kind, (seen.get(kind) ?? 0) + 1);
    return [`${seen.get(kind)} ${kind}`, node];
  });
}

function update(node, fresh) {
  if (node.isEqualNode(fresh)) return node;
  if (node.nodeType === Node.TEXT_NODE) {
    node.textContent = fresh.textContent;
    return node;
  }
  for (const name of node.getAttributeNames()) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  patch(node, [...fresh.childNodes]);
  return node;
}

// Moving a node blurs it, so the one with the focus stays and the others move around it.
function arrange(parent, wanted) {
  let next = null;
  for (const node of wanted.toReversed()) {
    const inPlace = node.parentNode === parent && node.nextSibling === next;
    if (!inPlace && !node.contains(document.activeElement)) parent.insertBefore(node, next);
    next = node;
  }
}

/** Returns the first items up to a limit, and the one whose row in the container has the focus. */
export function bounded(items, limit, container, keyOf) {
  const focused = container.contains(document.activeElement) && document.activeElement.closest("[data-row]")?.dataset.key;
  return items.filter((item, index) => index < limit || keyOf(item) === focused);
}
