import {call, pathTo, Refusal} from './api.js';
import {el, fill} from './dom.js';
import {partialNotice, readFleet} from './fleet.js';
import {count, duration, moment} from './format.js';
import {ask, button, choice, field, form, numberField} from './forms.js';
import {live, paging} from './live.js';
import {badge, card, empty, heading, notSetUp, pageLink, table, toast} from './parts.js';

/**
 * @typedef {{key: string, record: string, is_address: boolean, refusals: number}} Refused
 * @typedef {{name: string, algorithm: string, store: string, shadow: boolean, is_used: boolean, from_variables: boolean,
 *            limit: number | null, window?: number, timezone?: string, most_refused: Refused[]}} Zone
 * @typedef {{used: number, limit: number | null, reset: number, banned_until: number | null,
 *            override: {limit: number, expires_at: number} | null}} Usage
 * @typedef {{key: string, record: string, kind: string, limit: number, expires_at: number}} Override
 */

const lengths = [['3600', 'An hour'], ['86400', 'A day'], ['604800', 'A week'], ['2592000', '30 days']];

/** @param {Zone} zone */
function rateOf({from_variables: isVariable, limit, window, timezone}) {
  if (isVariable) return 'a rate for each request';
  if (limit === null) return 'unlimited';
  if (!window) return `${count(limit)} at once`;
  if (!timezone) return `${count(limit)} in ${duration(window)}`;
  return `${count(limit)} a ${window === 86400 ? 'day' : window === 604800 ? 'week' : 'month'} (${timezone})`;
}

/** @type {(zone: Zone, totals: Record<string, number>) => HTMLElement[]} */
function summaryOf(zone, totals) {
  /** @param {string} result */
  const decided = (result) => totals[`rate_limit_decisions ${zone.name} ${result}`] || 0;
  const withoutRedis = totals[`rate_limit_without_redis ${zone.name}`];
  return [
    el('div.row', badge(rateOf(zone)), badge(zone.algorithm.replace('_', ' ')),
        zone.store === 'local' ? badge('each gateway counts alone', 'warn') : badge('counted over the fleet'),
        zone.shadow && badge('shadow', 'warn'), !zone.is_used && badge('no location uses it', 'warn')),
    el('p.quiet', `${count(decided('passed'))} passed and ${count(decided('rejected') + decided('shadow_rejected'))} over the limit`,
        withoutRedis && `; ${count(withoutRedis)} decided without Redis`),
  ];
}

/** @type {(name: string, usage: Usage) => import('./dom.js').Child} */
function describeUsage(name, {used, limit, reset, override, banned_until: bannedUntil}) {
  const key = el('strong', name);
  if (override && override.limit === 0) return el('p.wrap', key, ` is blocked until ${moment(override.expires_at)}.`);
  return [
    el('p.wrap', key, used === 0 ? ' has no usage in this window' : ` has used ${count(used)}`,
        limit === null ? ', and has no limit' : `${used === 0 ? ', and a limit' : ''} of ${count(limit)}`,
        used > 0 && reset > 0 && `, and starts afresh in ${duration(reset)}`, '. ',
        bannedUntil && badge(`banned until ${moment(bannedUntil)}`, 'bad'),
        override && badge(`overridden until ${moment(override.expires_at)}`, 'warn')),
    limit !== null && el('progress', {'value': used, 'max': Math.max(limit, 1), 'aria-label': 'Used'}),
  ];
}

/** @type {(path: string, name: string, query: Record<string, string>, onChange: () => unknown) => HTMLElement} */
function usagePanel(path, name, query, onChange) {
  /** @type {(news: string, body?: object) => Promise<void>} */
  const change = async (news, body) => {
    await call(path, {method: body ? 'PUT' : 'DELETE', query, body});
    toast(news);
    await Promise.all([view.refresh(), onChange()]);
  };
  const length = () => choice('For', 'expires_in', lengths, '86400');
  const setLimit = () => ask(`A limit for ${name}`, 'Set limit', [numberField('New limit', 'limit', null, 1), length()],
      (values) => change('The new limit is in force', values));
  const block = () => ask(`Block ${name}`, 'Block', length(), (values) => change('Blocked', {...values, limit: 0}));
  /** @type {import('./live.js').View} */
  const view = live(1000, () => call(path, {query}), (/** @type {Usage} */ usage) => {
    const isBlocked = usage.banned_until || (usage.override && usage.override.limit === 0);
    return [
      describeUsage(name, usage),
      el('div.row.changes', button('Change limit', setLimit, '.primary'),
          isBlocked ? button('Unblock', () => change('Unblocked')) :
          [button('Block', block), button('Reset', () => change('Usage and override cleared'), '.danger')]),
    ];
  }, {record_not_found: () => el('p.wrap', el('strong', name), ' has no usage in this window.')});
  return view.node;
}

/** @returns {Promise<[Zone[], import('./fleet.js').Fleet]>} */
const loadZones = () => Promise.all([call('limits'), readFleet()]);

export function limitsPage() {
  const view = live(2000, loadZones, ([zones, fleet]) => [
    partialNotice(fleet),
    zones.length === 0 && notSetUp('No limits yet', 'rate_limit_zone visitor key=$remote_addr rate=10/60s;'),
    zones.map((zone) => el('section.card.stack', {'data-key': zone.name},
        el('h2', pageLink(pathTo('limits', zone.name), zone.name)), summaryOf(zone, fleet.totals))),
  ]);
  return el('div.stack', heading('Limits'), view.node);
}

/** @param {string} name */
export function zonePage(name) {
  const path = pathTo('limits', name);
  const panel = el('div');
  /** @type {(shown: string, query: Record<string, string>) => void} */
  const lookUp = (shown, query) => {
    fill(panel, usagePanel(path, shown, query, overrides.refresh));
    panel.scrollIntoView({block: 'nearest'});
  };
  /** @param {{key: string, record: string}} row */
  const lookUpButton = ({key, record}) => button('Look up', () => lookUp(key, {record}), '.small');
  const search = form(({kind, text}) => {
    if (!text.trim()) throw new Refusal('Give a key or an address.', '', 'text');
    lookUp(text.trim(), {[kind]: text.trim()});
  }, el('div.row.ends', choice('By', 'kind', [['key', 'Its key'], ['address', 'Its address, if it sent no key']], 'key'),
      field('Key', {name: 'text', required: true}, 'label.grow'), el('button', 'Find')));

  const about = live(2000, loadZones, ([zones, fleet]) => {
    const zone = zones.find((each) => each.name === name);
    if (!zone) return card('', empty('There is no such zone'));
    return [
      partialNotice(fleet),
      card('', summaryOf(zone, fleet.totals)),
      card('Most refused on this gateway', zone.most_refused.length === 0 ? empty('Nobody has been refused') :
        table(zone.most_refused.slice(0, 10), ({record}) => record, [
          ['Key', (row) => [el('span.clip', {title: row.key}, row.key), row.is_address && badge('sent no key')], '.wide'],
          ['Refusals', ({refusals}) => count(refusals), '.number'],
          ['', lookUpButton],
        ])),
    ];
  });

  /** @type {() => Promise<{overrides: Override[], next_cursor: string | null}>} */
  const loadOverrides = () => call(`${path}/overrides`, {query: {limit: 50, cursor: paging.cursor()}, isLong: true});
  /** @type {import('./live.js').View} */
  const overrides = live(10000, loadOverrides, (found) => [
    found.overrides.length === 0 ? empty(found.next_cursor ? 'None so far' : 'None') :
      table(found.overrides, ({record, kind}) => record + kind, [
        ['Key', ({key, kind, limit}) => [
          el('span.clip', {title: key}, key), kind === 'override' ? badge(`limit of ${count(limit)}`, 'warn') : badge(kind, 'bad'),
        ], '.wide'],
        ['Until', (row) => moment(row.expires_at), '.optional'],
        ['', lookUpButton],
      ]),
    paging.buttons(found.next_cursor, overrides.refresh),
  ]);
  return el('div.stack', heading(name), about.node, card('One client', search, panel), card('Overrides, blocks and bans', overrides.node));
}
