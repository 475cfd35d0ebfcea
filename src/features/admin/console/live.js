// Keeps what a page shows up to date, and keeps the operator's place in the page's address.

import {explain} from './advice.js';
import {labelOf} from './api.js';
import {el, update} from './dom.js';
import {duration} from './format.js';
import {button} from './forms.js';
import {empty} from './parts.js';

/**
 * @typedef {import('./dom.js').Child} Child
 * @typedef {{node: HTMLElement, refresh: () => Promise<void>, redraw: () => void}} View
 */

/**
 * Loads and shows something again and again, for as long as its node is on the page. A reply never replaces that of a
 * later request. After a failure, the old figures are greyed and say how old they are.
 * @template Data
 * @param {number} milliseconds
 * @param {() => Promise<Data>} load
 * @param {(data: Data) => Child} show
 * @param {Partial<Record<string, () => Child>>} [instead] What to show for some of the API's refusals, by their labels.
 * @returns {View}
 */
export function live(milliseconds, load, show, instead = {}) {
  const [fault, content] = [el('p.problem', {role: 'alert'}), el('div.stack', empty('Loading…'))];
  const node = el('div.stack', fault, content);
  let [latest, loading, loadedAt] = [0, 0, 0];
  /** @type {() => Child} */
  let draw = () => null;
  const redraw = () => update(content, draw());

  async function refresh() {
    const mine = ++latest;
    /** @type {(() => Child) | undefined} */
    let shown;
    let cause = '';
    loading++;
    try {
      const data = await load();
      shown = () => show(data);
    } catch (error) {
      shown = instead[labelOf(error)];
      cause = shown ? '' : explain(error).text;
    }
    loading--;
    if (mine !== latest) return;
    if (shown) [draw, loadedAt] = [shown, Date.now()];
    redraw();
    const age = loadedAt ? ` These figures are ${duration(Math.round((Date.now() - loadedAt) / 1000))} old.` : '';
    update(fault, cause && `${cause}${age} Trying again…`);
    content.classList.toggle('stale', cause !== '');
  }

  const tick = () => {
    if (node.isConnected) return document.hidden || loading > 0 || refresh();
    clearInterval(timer);
    document.removeEventListener('visibilitychange', tick);
  };
  const timer = setInterval(tick, milliseconds);
  document.addEventListener('visibilitychange', tick);
  refresh();
  return {node, refresh, redraw};
}

const parameters = () => new URLSearchParams(location.hash.split('?')[1]);

/** @type {(name: string) => string} A value that the page has put in its address. */
export const recall = (name) => parameters().get(name) || '';

/** @type {(name: string, ...values: string[]) => void} Going back to the page, or reloading it, restores the values. */
export function remember(name, ...values) {
  const all = parameters();
  all.delete(name);
  for (const value of values.filter(Boolean)) all.append(name, value);
  history.replaceState(null, '', `${location.hash.split('?')[0] || '#/'}${String(all) && '?'}${all}`);
}

/** The place in a paged list. */
export const paging = {
  cursor: () => parameters().getAll('after').pop(),
  restart: () => remember('after'),
  /** @type {(next: string | null, refresh: () => unknown) => Child} */
  buttons(next, refresh) {
    const cursors = parameters().getAll('after');
    /** @param {string[]} wanted */
    const go = (wanted) => () => {
      remember('after', ...wanted);
      return refresh();
    };
    return (cursors.length > 0 || next) && el('div.row', {'data-key': 'paging'},
        cursors.length > 0 && button('Previous', go(cursors.slice(0, -1)), '.repeats'),
        next && button('Next', go([...cursors, next]), '.repeats'));
  },
};

/** @type {(placeholder: string, refresh: () => unknown) => HTMLElement} Its text is `recall('q')`. */
export function searchField(placeholder, refresh) {
  let typing = 0;
  /** @param {{target: HTMLInputElement}} event */
  const oninput = ({target}) => {
    clearTimeout(typing);
    remember('q', target.value.trim());
    paging.restart();
    typing = setTimeout(refresh, 200);
  };
  return el('input.grow', {'type': 'search', 'aria-label': 'Search', 'value': recall('q'), placeholder, oninput});
}
