// Drawing the page. A view describes the page as virtual nodes, and only what differs from the last drawing is changed.
// So an element keeps its focus, caret, selection and scrolling. A string only ever becomes a text node.

const SVG = "http://www.w3.org/2000/svg";
/** The reader can change these, so they are set only when the view changes them. */
const PROPERTIES = new Set(["value", "checked", "open"]);
const HOOKS = new Set(["key", "oncreate", "onupdate"]);
const TEXT = "#text", MEMO = "#memo";
const mounted = new Map();
let isDue = false;

/** `h("p.dim", {title: "x"}, "text", node)`. The attributes are optional. False, null and "" draw nothing. */
export function h(spec, ...children) {
  const [tag, ...classes] = spec.split(".");
  const attributes = children[0]?.constructor === Object ? { ...children.shift() } : {};
  attributes.class = [...classes, attributes.class].filter(Boolean).join(" ") || null;
  return new VirtualNode(tag || "div", attributes, virtualNodes(children));
}

/** The node that `view` gives, which is drawn again only when one of the `dependencies` has changed. */
export function memo(key, dependencies, view) {
  return Object.assign(new VirtualNode(MEMO, { key }), { dependencies, view });
}

/** Keep an element's contents as `view` describes them. */
export function mount(element, view) {
  mounted.set(element, { view, children: mounted.get(element)?.children ?? [] });
  draw(element);
}

export function unmount(element) {
  mounted.delete(element);
}

/** Draw every view again, before the browser next paints. */
export function redraw() {
  if (isDue) return;
  isDue = true;
  const schedule = document.hidden ? setTimeout : requestAnimationFrame;
  schedule(() => {
    isDue = false;
    for (const element of mounted.keys()) draw(element);
  });
}

class VirtualNode {
  constructor(tag, attributes, children = []) {
    Object.assign(this, { tag, attributes, children, key: attributes.key ?? null, element: null });
  }
}

/** A child that draws nothing still has a place, so that its siblings are not taken for one another. */
function virtualNodes(children) {
  return children.map((child) => {
    if (child instanceof VirtualNode) return child;
    if (Array.isArray(child)) return virtualNodes(child);
    const isNothing = child == null || typeof child === "boolean" || child === "";
    return isNothing ? null : Object.assign(new VirtualNode(TEXT, {}), { text: String(child) });
  });
}

/** The nodes by identity: a node's key within its list, or else its place. A list that grows renames no other node. */
function identified(children, prefix = "", found = new Map()) {
  children.forEach((child, place) => {
    if (Array.isArray(child)) identified(child, `${prefix}${place}.`, found);
    else if (child) {
      const name = child.key === null ? null : `${prefix}=${child.key}`;
      found.set(name && !found.has(name) ? name : `${prefix}${place}`, child);
    }
  });
  return found;
}

function draw(element) {
  const root = mounted.get(element), hooks = [], children = virtualNodes([root.view()]);
  patchChildren(element, root.children, children, hooks);
  root.children = children;
  for (const hook of hooks) hook();
}

function patchChildren(parent, before, after, hooks) {
  const old = identified(before), now = identified(after);
  for (const [name, node] of now) patch(parent, old.get(name), node, hooks);
  const kept = new Set([...now.values()].map((node) => node.element));
  for (const node of old.values()) if (!kept.has(node.element)) node.element.remove();
  let next = parent.firstChild;
  for (const element of kept) {
    if (element === next) next = next.nextSibling;
    else if (element.parentNode === parent && element.contains(document.activeElement)) {
      while (next !== element) {  // moving it would lose the focus, so the others make way
        const other = next;
        next = next.nextSibling;
        parent.append(other);
      }
      next = element.nextSibling;
    } else parent.insertBefore(element, next);
  }
}

function patch(parent, old, node, hooks) {
  if (old === node) return;
  if (old?.tag !== node.tag) old = undefined;
  if (node.tag === MEMO) patchMemo(parent, old, node, hooks);
  else if (node.tag === TEXT) {
    node.element = old?.element ?? document.createTextNode(node.text);
    if (old && old.text !== node.text) patchText(node.element, old.text, node.text);
  } else patchElement(parent, old, node, hooks);
}

function patchMemo(parent, old, node, hooks) {
  const isSame = old?.dependencies.length === node.dependencies.length
    && node.dependencies.every((each, place) => Object.is(each, old.dependencies[place]));
  node.inner = isSame ? old.inner : node.view() || h("span", { hidden: true });
  patch(parent, old?.inner, node.inner, hooks);
  node.element = node.inner.element;
}

/** Text that only grows is added to, which keeps the reader's selection in it. */
function patchText(element, before, after) {
  if (after.startsWith(before)) element.appendData(after.slice(before.length));
  else element.data = after;
}

function patchElement(parent, old, node, hooks) {
  const isSvg = node.tag === "svg" || (parent.namespaceURI === SVG && parent.tagName !== "foreignObject");
  const create = () => (isSvg ? document.createElementNS(SVG, node.tag) : document.createElement(node.tag));
  const element = (node.element = old?.element ?? create());
  const before = old?.attributes ?? {}, after = node.attributes;
  patchChildren(element, old?.children ?? [], node.children, hooks);  // first, since a select's value needs its options
  for (const name in before) if (!(name in after)) setAttribute(element, name, before[name], null);
  for (const name in after) if (after[name] !== before[name]) setAttribute(element, name, before[name], after[name]);
  const hook = old ? after.onupdate : after.oncreate;
  if (hook) hooks.push(() => hook(element));
}

function setAttribute(element, name, before, value) {
  if (HOOKS.has(name)) return;
  if (name.startsWith("on")) setHandler(element, name.slice(2), value);
  else if (name === "style") setStyle(element, before ?? {}, value ?? {});
  else if (PROPERTIES.has(name)) {
    const wanted = name === "value" ? String(value ?? "") : Boolean(value);
    if (element[name] !== wanted) element[name] = wanted;
  } else if (value === false || value == null) element.removeAttribute(name);
  else element.setAttribute(name, value);
}

function setStyle(element, before, after) {
  for (const name in before) if (!(name in after)) element.style.removeProperty(name);
  for (const name in after) if (after[name] !== before[name]) element.style.setProperty(name, after[name]);
}

const handlers = new WeakMap();

function setHandler(element, type, handler) {
  if (!handlers.has(element)) handlers.set(element, {});
  handlers.get(element)[type] = handler;
  element.addEventListener(type, handle);
}

/** A handler's failure becomes a "failure" event of the window, which is shown as a toast. */
async function handle(event) {
  const handler = handlers.get(event.currentTarget)[event.type];
  if (!handler) return;
  redraw();
  try {
    await handler(event);
  } catch (error) {
    dispatchEvent(new CustomEvent("failure", { detail: error }));
  }
  redraw();
}
