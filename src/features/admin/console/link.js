import {call} from './api.js';
import {barChart, ranking} from './chart.js';
import {
  badge, button, card, confirmAction, copy, count, day, el, empty, fill, heading, moment, poll, problem, table, tile, toast,
} from './dom.js';
import {editLink, pathOf, showQr, stateBadge} from './link_form.js';

const ranges = [['48 hours', 48, 3600], ['30 days', 30, 86400], ['90 days', 90, 86400]];
const regionNames = new Intl.DisplayNames([], {type: 'region'});

function clicksChart(hourly, [, size, step]) {
  const last = Math.floor(Date.now() / 1000 / step);
  const label = (seconds) => step === 3600 ? moment(seconds) :
    new Date(seconds * 1000).toLocaleDateString([], {dateStyle: 'medium', timeZone: 'UTC'});
  const points = Array.from({length: size}, (_, i) => ({label: label((last - size + 1 + i) * step), values: [0]}));
  for (const [hour, clicks] of Object.entries(hourly)) {
    const point = points[Math.floor(hour / step) - last + size - 1];
    if (point) point.values[0] += clicks;
  }
  return barChart('Clicks over time', ['clicks'], points);
}

function breakdowns(link) {
  const countries = Object.entries(link.regions).map(([code, clicks]) =>
    [/^[A-Z]{2}$/.test(code) ? regionNames.of(code) : code, clicks]);
  return [
    card('Countries', ranking('Country', countries, ['No countries yet', 'They need ', el('code', 'geoip_database'), '.'])),
    card('Referrers', ranking('Site', Object.entries(link.referrers), ['No referrers yet', 'No visitor has named one.'])),
  ];
}

function visitsTable(visits) {
  if (visits.length === 0) return empty('No visits yet', 'Share the link, and they appear here.');
  return table([
    ['Time', ({time}) => moment(time)],
    ['Address', ({ip}) => ip, '.optional'],
    ['Browser', ({ua}) => el('span.clip', {title: ua}, ua), '.wide'],
  ], visits);
}

function summary(link) {
  return [
    link.title && el('h2', link.title),
    el('p.wrap', el('strong', link.short_url), ' → ',
        el('a', {href: /^https?:/i.test(link.long_url) && link.long_url, target: '_blank', rel: 'noreferrer'}, link.long_url)),
    el('div.row', stateBadge(link), link.tags.map((tag) => badge(tag)), el('span.quiet',
        `Created ${day(link.created_at)}`,
        link.starts_at && ` · starts ${moment(link.starts_at)}`,
        link.expires_at && ` · expires ${moment(link.expires_at)}`)),
  ];
}

export function linkPage(code) {
  const [fault, about, tiles, chart, cards, visits] = [problem(), card(), el('div.tiles'), el('div'), el('div.columns'), el('div')];
  let [link, range] = [{short_code: code}, ranges[0]];

  async function refresh() {
    try {
      link = await call(`${pathOf(link)}/stats`, {query: {visits: 20}});
    } catch (error) {
      if (error.label !== 'link_not_found') throw error;
      return fill(page, heading(code), card(null, empty('There is no such link', el('a', {href: '#/links'}, 'See all links'))));
    }
    if (!about.contains(document.activeElement)) fill(about, summary(link));
    fill(tiles, tile('Clicks', count(link.clicks)), tile('Bots', count(link.bot_clicks)),
        link.max_visits && tile('Most visits', count(link.max_visits)));
    fill(chart, clicksChart(link.hourly, range));
    fill(cards, breakdowns(link));
    fill(visits, visitsTable(link.recent_logs));
    for (const action of actions) action.disabled = false;
  }

  const remove = () => confirmAction(`Delete ${code}?`, 'It stops working at once, and its statistics go with it.', 'Delete link', async () => {
    await call(pathOf(link), {method: 'DELETE'});
    location.hash = '#/links';
    toast('Link deleted');
  });
  const actions = [
    button('Copy', () => copy(link.short_url)), button('QR code', () => showQr(link)),
    button('Edit', () => editLink(link, refresh)), button('Delete', remove, '.danger'),
  ];
  for (const action of actions) action.disabled = true;
  const onchange = (event) => {
    range = ranges[event.target.selectedIndex];
    fill(chart, clicksChart(link.hourly || {}, range));
  };
  const picker = el('select', {'aria-label': 'Period', onchange}, ranges.map(([name]) => el('option', name)));
  const page = el('div.stack', heading(code, actions), fault, about, tiles,
      card(null, el('div.row', el('h2.grow', 'Clicks over time'), picker), chart), cards, card('Latest visits', visits));
  poll(page, fault, 2000, refresh);
  return page;
}
