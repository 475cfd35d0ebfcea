import {call, pathTo} from './api.js';
import {barChart, ranking} from './chart.js';
import {el} from './dom.js';
import {count, day, moment, timeZone} from './format.js';
import {button, confirmAction, copy} from './forms.js';
import {editLink, pathOf, showQr, stateBadge} from './link_form.js';
import {editRules, editVariants} from './link_routing.js';
import {live, recall, remember} from './live.js';
import {badge, card, clipped, empty, heading, pageLink, table, tile, toast} from './parts.js';

/**
 * @typedef {{time: number, ip: string, ua: string}} Visit
 * @typedef {import('./link_form.js').Link & {hourly: Record<string, number>, regions: Record<string, number>,
 *            referrers: Record<string, number>, recent_logs: Visit[], targets: {url: string, clicks: number}[]}} Link
 */

const HOURS = 48;
const periods = [['', '48 hours'], ['30', '30 days'], ['90', '90 days']];
const regionNames = new Intl.DisplayNames([], {type: 'region'});

/** @type {(hourly: Record<string, number>, days: number) => HTMLElement} With no days, it shows hours. */
function clicksChart(hourly, days) {
  const now = new Date();
  // A day of the operator's calendar is not always 24 hours long.
  const starts = days ?
    Array.from({length: days}, (_, i) => new Date(now.getFullYear(), now.getMonth(), now.getDate() - days + 1 + i).getTime() / 1000) :
    Array.from({length: HOURS}, (_, i) => (Math.floor(now.getTime() / 3600000) - HOURS + 1 + i) * 3600);
  const points = starts.map((start) => ({label: days ? day(start) : moment(start), values: [0]}));
  for (const [hour, clicks] of Object.entries(hourly)) {
    const point = points[starts.filter((start) => start <= Number(hour)).length - 1];
    if (point) point.values[0] += clicks;
  }
  return barChart('Clicks over time', ['clicks'], points);
}

/** @param {Link} link */
function breakdowns({regions, referrers, clicks}) {
  if (clicks === 0) return null;
  /** @type {[string, number][]} */
  const countries = Object.entries(regions).map(([code, number]) => [(/^[A-Z]{2}$/.test(code) && regionNames.of(code)) || code, number]);
  return el('div.columns',
      card('Countries', countries.length > 0 ? ranking('Country', countries, clicks, 'Unknown') :
        empty('No countries yet', 'They need ', el('code', 'geoip_database'), '.')),
      card('Referrers', ranking('Site', Object.entries(referrers), clicks, 'None named')));
}

/** @param {Link} link */
const summary = (link) => card('',
    link.title && el('h2', link.title),
    el('p.wrap', el('strong', link.short_url), ' → ',
        el('a', {href: /^https?:/i.test(link.long_url) && link.long_url, target: '_blank', rel: 'noreferrer'}, link.long_url)),
    el('div.row', stateBadge(link), link.has_password && badge('password', 'warn'), link.tags.map((tag) => badge(tag)),
        el('span.quiet', `Created ${day(link.created_at)}`, link.starts_at && ` · starts ${moment(link.starts_at)}`,
            link.expires_at && ` · expires ${moment(link.expires_at)}`)),
    link.aliases.length > 0 && el('p.quiet.wrap', `These codes lead here too: ${link.aliases.join(', ')}`),
    link.fallback_url && el('p.quiet.wrap', `Once expired or used up, it goes to ${link.fallback_url}`));

/** @type {(link: Link, url: string) => string} */
const reasonsFor = ({rules, variants}, url) => [
  ...rules.filter((rule) => rule.url === url).map(({device, language, country, query}) =>
    [device, language, country, query].filter((values) => values.length > 0).map((values) => values.join(' or ')).join(', and ')),
  ...variants.filter((variant) => variant.url === url).map(({weight}) => `weight ${count(weight)}`),
].join('; ') || 'everyone else';

/** @param {string} id */
export function linkPage(id) {
  /** @param {Link} link */
  const remove = (link) => confirmAction(`Delete ${link.short_code}?`, 'It stops working at once, and its statistics go with it.',
      'Delete link', async () => {
        await call(pathOf(link), {method: 'DELETE'});
        location.hash = '#/links';
        toast('Link deleted');
      });
  /** @param {{id: string}} saved */
  const onEdited = (saved) => saved.id === id ? view.refresh() : location.replace(`#/${pathOf(saved)}`);
  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({target}) => {
    remember('days', target.value);
    view.refresh();
  };
  const period = () => periods.find(([value]) => value === recall('days')) || periods[0];

  /** @type {import('./live.js').View} */
  const view = live(2000, () => call(`${pathTo('links', id)}/stats`, {query: {visits: 20}}), (/** @type {Link} */ link) => [
    el('div.row', button('Copy', () => copy(link.short_url)), button('QR code', () => showQr(link)),
        button('Edit', () => editLink(link, onEdited), '.changes'), button('Rules', () => editRules(link, view.refresh), '.changes'),
        button('A/B targets', () => editVariants(link, view.refresh), '.changes'), button('Delete', () => remove(link), '.danger.changes')),
    summary(link),
    el('div.tiles', tile('Clicks', count(link.clicks)), tile('Bots', count(link.bot_clicks)),
        link.max_visits && tile('Most visits', count(link.max_visits))),
    link.targets.length > 0 && card('Targets', table(link.targets, ({url}) => url, [
      ['Target', ({url}) => [el('span.wrap', url), el('div.quiet.wrap', reasonsFor(link, url))], '.wide'],
      ['Clicks', ({clicks}) => count(clicks), '.number'],
    ])),
    card('Clicks over time',
        el('div.row', el('span.quiet.grow', `In ${timeZone} time`), el('select', {'aria-label': 'Period', onchange},
            periods.map((each) => el('option', {value: each[0], selected: each === period()}, each[1])))),
        clicksChart(link.hourly, Number(period()[0]))),
    breakdowns(link),
    card('Latest visits', link.recent_logs.length === 0 ? empty('No visits yet', 'Share the link, and they appear here.') :
      table(link.recent_logs, () => '', [
        ['Visit', ({time, ua}) => [moment(time), clipped(ua)], '.wide'],
        ['Address', ({ip}) => ip, '.optional'],
      ])),
  ], {link_not_found: () => card('', empty('There is no such link', pageLink('links', 'See all links')))});
  return el('div.stack', heading(id), view.node);
}
