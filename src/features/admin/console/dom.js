// Makes and updates elements. Text is only ever added as text nodes.

/**
 * @typedef {Node | string | number | boolean | null | undefined | unknown[]} Child Falsy ones but 0 are left out.
 * @typedef {Record<string, unknown>} Attributes
 */

/** @type {(children: unknown[]) => Node[]} */
const nodesOf = (children) => children.flat(9).filter((child) => child || child === 0)
    .map((child) => child instanceof Node ? child : document.createTextNode(String(child)));

/**
 * @param {string} spec A tag and its classes, such as "div.card.stack".
 * @param {...(Child | Attributes)} children An object that comes first holds attributes and handlers.
 */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(' ');
  const attributes = children[0] && children[0].constructor === Object ? Object(children.shift()) : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) Object.assign(node, {[name]: value});
    else if (name === 'style') Object.assign(node.style, value);
    else if (value || value === 0 || value === '') node.setAttribute(name, value === true ? '' : value);
  }
  return fill(node, children);
}

/** @type {(node: HTMLElement, ...children: Child[]) => HTMLElement} Replaces a node's content. */
export function fill(node, ...children) {
  node.replaceChildren(...nodesOf(children));
  return node;
}

/** @type {(node: Node) => string} */
const identityOf = (node) => `${node.nodeName} ${node instanceof HTMLElement && node.dataset.key}`;

/** @type {(old: Node, fresh: Node) => Node} */
function adopt(old, fresh) {
  if (!(old instanceof HTMLElement && fresh instanceof HTMLElement)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return old;
  }
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === 'aria-busy' || value === old.getAttribute(name)) continue;
    if (name === 'style') old.style.cssText = fresh.style.cssText;
    else if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  Object.assign(old, {onclick: fresh.onclick, onchange: fresh.onchange, onsubmit: fresh.onsubmit});
  if (old instanceof HTMLInputElement && old.type === 'checkbox') old.checked = old.defaultChecked;
  update(old, [...fresh.childNodes]);
  return old;
}

/**
 * Works like fill(), but keeps the nodes that are there already, so that focus and typed text survive a refresh. A
 * node with a `data-key` only ever stands for the same key, so a focused button never comes to act on another record.
 * @type {(node: HTMLElement, ...children: Child[]) => void}
 */
export function update(node, ...children) {
  const focused = document.activeElement;
  const spare = [...node.childNodes];
  const wanted = nodesOf(children).map((fresh) => {
    const at = spare.findIndex((old) => identityOf(old) === identityOf(fresh));
    return at < 0 ? fresh : adopt(spare.splice(at, 1)[0], fresh);
  });
  for (const old of spare) old.remove();
  wanted.forEach((child, at) => node.childNodes[at] === child || node.insertBefore(child, node.childNodes[at] || null));
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({preventScroll: true});
}
