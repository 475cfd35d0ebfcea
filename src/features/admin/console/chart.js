import {el} from './dom.js';
import {count, rounded, sum} from './format.js';
import {table} from './parts.js';

/** @typedef {{label: string, values: number[]}} Point */

const RANKED = 10;

/** @param {number} number */
function roundedUp(number) {
  const step = 10 ** Math.floor(Math.log10(Math.max(number, 1)));
  return step * ([1, 2, 4, 6, 8].find((multiple) => multiple * step >= Math.max(number, 2)) || 10);
}

/** @type {(description: string, names: string[], points: Point[]) => HTMLElement} A point has a value for each name. */
export function barChart(description, names, points) {
  const peak = Math.max(...points.map(({values}) => sum(values)));
  const top = roundedUp(peak);
  /** @param {Point} point */
  const bar = ({label, values}) =>
    el('div', {title: `${label}: ${values.map((value, i) => `${rounded(value)} ${names[i]}`).join(', ')}`},
        values.map((value, i) => value > 0 && el(`i.series-${i}`, {style: {height: `${100 * value / top}%`}})));
  return el('div.chart', {'role': 'img', 'aria-label': `${description}, with a peak of ${rounded(peak)}`},
      el('div.scale', [top, top / 2, 0].map((mark) => el('span', count(mark)))),
      el('div.bars', points.map(bar)),
      el('div.span', el('span', points[0].label),
          names.length > 1 && el('span.row', names.map((name, i) => el(`span.key.series-${i}`, name))),
          el('span', points[points.length - 1].label)));
}

/**
 * Lists the largest counts, then the rest, and then the part of the total that has no name, so that the rows add up.
 * @type {(title: string, counts: [string, number][], total: number, unnamed: string) => HTMLElement}
 */
export function ranking(title, counts, total, unnamed) {
  const rows = counts.filter(([name]) => name !== '(other)').sort((a, b) => b[1] - a[1]).slice(0, RANKED);
  const named = sum(counts.map(([, number]) => number));
  rows.push(['All others', named - sum(rows.map(([, number]) => number))], [unnamed, total - named]);
  return table(rows.filter(([, number]) => number > 0), ([name]) => name, [
    [title, ([name, number]) => [
      el('span.clip', {title: name}, name), el('div.share', {style: {width: `${100 * number / Math.max(total, named)}%`}}),
    ], '.wide'],
    ['Clicks', ([, number]) => count(number), '.number'],
  ]);
}
