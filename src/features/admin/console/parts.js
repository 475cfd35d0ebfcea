// The parts that pages are made of.

import {el, fill} from './dom.js';

/** @typedef {import('./dom.js').Child} Child */

/** @type {(title: string, ...actions: Child[]) => HTMLElement} */
export const heading = (title, ...actions) => el('header.row', el('h1.grow', {tabindex: '-1'}, title), actions);
/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const card = (title, ...children) => el('section.card.stack', {'data-key': title}, title && el('h2', title), children);
/** @type {(title: string, ...advice: Child[]) => HTMLElement} */
export const empty = (title, ...advice) => el('p.empty', el('strong', title), advice);
/** @type {(title: string, directive: string) => HTMLElement} */
export const notSetUp = (title, directive) =>
  card('', empty(title, 'Add ', el('code', directive), ' to the configuration and reload.'));
/** @type {(text: string, tone?: string) => HTMLElement} */
export const badge = (text, tone) => el(`span.badge${tone ? `.${tone}` : ''}`, text);
/** @type {(label: string, value: string) => HTMLElement} */
export const tile = (label, value) => el('div.card.tile', el('span', label), el('strong', value));
/** @type {(path: string, text: string) => HTMLElement} */
export const pageLink = (path, text) => el('a.wrap', {href: `#/${path}`}, el('strong', text));
/** @type {(text: string) => HTMLElement} */
export const clipped = (text) => el('span.quiet.clip', {title: text}, text);

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string} keyOf
 * @param {[Child, (row: Row) => Child, string?][]} columns Each has a title, its cells, and perhaps classes.
 */
export function table(rows, keyOf, columns) {
  const head = el('tr', columns.map(([title, , classes = '']) => el(`th${classes}`, {scope: 'col'}, title)));
  const body = rows.map((row) =>
    el('tr', {'data-key': keyOf(row)}, columns.map(([, cell, classes = '']) => el(`td${classes}`, [cell(row)]))));
  return el('table', el('thead', head), el('tbody', body));
}

let toastTimer = 0;
/** @type {(text: string, isFailure?: boolean) => void} */
export function toast(text, isFailure = false) {
  const node = fill(/** @type {HTMLElement} */ (document.getElementById('toast')), text);
  node.classList.toggle('failure', isFailure);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(node), isFailure ? 8000 : 3500);
}

/** @type {(title: string, content: (close: () => void) => Child) => void} */
export function dialog(title, content) {
  const node = /** @type {HTMLDialogElement} */ (el('dialog.card', {'aria-label': title, 'onclose': () => node.remove()}));
  document.body.append(fill(node, el('div.stack', el('h2', title), content(() => node.close()))));
  node.showModal();
}
