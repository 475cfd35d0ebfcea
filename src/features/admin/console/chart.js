import {count, el, empty, table} from './dom.js';

function roundedUp(number) {
  const step = 10 ** Math.floor(Math.log10(Math.max(number, 1)));
  return [1, 2, 4, 6, 8, 10].map((multiple) => multiple * step).find((top) => top >= Math.max(number, 2));
}

/** Stacked bars. Each point has a label, and a value for each of the series' names. */
export function barChart(description, names, points) {
  const total = ({values}) => values.reduce((sum, value) => sum + value, 0);
  const peak = Math.max(...points.map(total));
  const top = roundedUp(peak);
  const bar = ({label, values}) => el('div',
      {title: `${label}: ${values.map((value, i) => `${count(Math.round(value))} ${names[i]}`).join(', ')}`},
      values.map((value, i) => value > 0 && el(`i.series-${i}`, {style: {height: `${100 * value / top}%`}})));
  return el('div.chart', {'role': 'img', 'aria-label': `${description}, with a peak of ${count(Math.round(peak))}`},
      el('div.scale', [top, top / 2, 0].map((mark) => el('span', count(mark)))),
      el('div.bars', points.map(bar)),
      el('div.span',
          el('span', points[0].label),
          names.length > 1 && el('span.row', names.map((name, i) => el(`span.key.series-${i}`, name))),
          el('span', points[points.length - 1].label)));
}

/** The ten largest of some [name, number] pairs. */
export function ranking(title, pairs, whenEmpty) {
  if (pairs.length === 0) return empty(...whenEmpty);
  const largest = [...pairs].sort((a, b) => b[1] - a[1]).slice(0, 10);
  const named = ([name, number]) => [
    el('span.clip', {title: name}, name),
    el('div.share', {style: {width: `${100 * number / largest[0][1]}%`}}),
  ];
  return table([[title, named, '.wide'], ['Clicks', ([, number]) => count(number), '.number']], largest);
}
