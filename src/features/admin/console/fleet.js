import {call, pathTo} from './api.js';
import {barChart} from './chart.js';
import {el} from './dom.js';
import {count, duration, moment, rounded, sum, timeZone} from './format.js';
import {button} from './forms.js';
import {live} from './live.js';
import {badge, card, clipped, empty, heading, pageLink, table, tile} from './parts.js';

/**
 * @typedef {{served: number, refused: number, failed: number}} Outcomes
 * @typedef {{status: string, topology: string, cause?: string, warnings?: string[]}} Redis
 * @typedef {{servers: {address: string, status: string, active: number}[]}} Upstream
 * @typedef {{starts_at: number | null, expires_at: number | null, renews_at?: number, failure?: string}} Certificate
 * @typedef {{id: string, status: string, age: number, version: string, started_at: number, rates: Outcomes,
 *            configuration: {digest: string, loaded_at: number}, configuration_differs: boolean, version_differs: boolean,
 *            totals: Record<string, number>, redis: Record<string, Redis>, upstreams: Record<string, Upstream>,
 *            certificates?: Record<string, Certificate>}} Gateway
 * @typedef {{server: string, route: string, rate: number, requests: number, errors: number, p50_ms: number | null,
 *            p99_ms: number | null}} Route
 * @typedef {{gateways: Gateway[], is_whole: boolean, rates: Outcomes, totals: Record<string, number>, routes: Route[]}} Fleet
 * @typedef {{name: string, status: string, detail: string}} Check
 */

const SERIES = ['served', 'refused (4xx)', 'failed (5xx)'];
const BAR_SECONDS = 900;
const BARS = 96;
const SOON_SECONDS = 14 * 86400;
/** @type {Record<string, string>} */
const tones = {
  'ok': 'good', 'up': 'good', 'valid': 'good', 'draining': 'warn', 'degraded': 'warn', 'expires soon': 'warn',
  'silent': 'bad', 'down': 'bad', 'expired': 'bad', 'not issued': 'bad', 'not renewed': 'bad',
};

/** @returns {Promise<Fleet>} */
export const readFleet = () => call('fleet');

/** @param {Fleet} fleet */
export const partialNotice = (fleet) =>
  !fleet.is_whole && el('p.problem', 'Redis is unavailable, so these figures are of this gateway alone.');

/** @param {Outcomes} outcomes */
const valuesOf = ({served, refused, failed}) => [served, refused, failed];
/** @param {Gateway} gateway */
const isRunning = ({status}) => status === 'ok' || status === 'draining';

/** @type {(gateway: Gateway) => Check[]} */
const redisChecks = ({redis}) => Object.entries(redis).map(([name, {status, topology, cause, warnings = []}]) =>
  ({name, status, detail: cause || [topology, ...warnings].join('; ')}));
/** @type {(gateway: Gateway) => Check[]} */
const upstreamChecks = ({upstreams}) => Object.entries(upstreams).flatMap(([name, {servers}]) =>
  servers.map(({address, status}) => ({name, status, detail: address})));

/** @param {Certificate} certificate One that is renewed here is not in danger until that fails. */
function certificateStatus({expires_at: expiresAt, renews_at: renewsAt, failure}) {
  const now = Date.now() / 1000;
  if (!expiresAt) return 'not issued';
  if (expiresAt <= now) return 'expired';
  return failure ? 'not renewed' : !renewsAt && expiresAt - now < SOON_SECONDS ? 'expires soon' : 'valid';
}

/** @type {(gateway: Gateway) => Check[]} */
const certificateChecks = ({certificates = {}}) => Object.entries(certificates).map(([name, certificate]) => ({
  name,
  status: certificateStatus(certificate),
  detail: [certificate.expires_at && `Until ${moment(certificate.expires_at)}`, certificate.failure].filter(Boolean).join('. '),
}));

/** @type {(title: string, gateways: Gateway[], checksOf: (gateway: Gateway) => Check[], none: string) => HTMLElement} */
function healthCard(title, gateways, checksOf, none) {
  const all = gateways.flatMap(checksOf);
  /** @param {Check} check */
  const keyOf = (check) => JSON.stringify(check);
  const distinct = [...new Map(all.map((check) => [keyOf(check), check])).values()];
  /** @param {Check} check */
  const seenBy = (check) => all.filter((other) => keyOf(other) === keyOf(check)).length;
  return card(title, distinct.length === 0 ? empty(none) : table(distinct, keyOf, [
    ['Name', ({name, detail}) => [el('div.wrap', name), el('span.quiet.wrap', detail)], '.wide'],
    ['Status', (check) => [
      badge(check.status, tones[check.status]),
      seenBy(check) < gateways.length && el('div.quiet', `for ${seenBy(check)} of ${gateways.length}`),
    ], '.number'],
  ]));
}

/** @param {Gateway} gateway */
function badgesOf(gateway) {
  const isHealthy = [redisChecks, upstreamChecks, certificateChecks].flatMap((checksOf) => checksOf(gateway))
      .every(({status}) => tones[status] === 'good');
  return el('div.row',
      badge(isRunning(gateway) ? gateway.status : `${gateway.status} for ${duration(gateway.age)}`, tones[gateway.status]),
      isRunning(gateway) && !isHealthy && badge('sees a fault', 'bad'),
      gateway.configuration_differs && badge('configuration differs', 'warn'),
      gateway.version_differs && badge('version differs', 'warn'));
}

/** @param {{rates: Outcomes, totals: Record<string, number>}} figures */
const tilesOf = ({rates, totals}) => el('div.tiles',
    tile('Requests a second', rounded(sum(valuesOf(rates)))),
    tile('Refused by limits', count(totals.rate_limited_requests || 0)),
    tile('Server errors', count(totals.failed)),
    tile('Open connections', count(totals.active_connections)),
    'total_clicks' in totals && tile('Link clicks', count(totals.total_clicks)));

/** @param {string} id An empty id stands for the sum. */
function historyCard(id) {
  /** @type {() => Promise<{now: number, minutes: (Outcomes & {time: number})[]}>} */
  const load = () => call('fleet-history', {query: {gateway: id}});
  return card('The last 24 hours', live(10000, load, ({now, minutes}) => {
    const first = Math.floor(now / BAR_SECONDS) - BARS + 1;
    const points = Array.from({length: BARS}, (_, i) => ({label: moment((first + i) * BAR_SECONDS), values: [0, 0, 0]}));
    for (const minute of minutes) {
      const point = points[Math.floor(minute.time / BAR_SECONDS) - first];
      if (point) point.values = valuesOf(minute).map((value, i) => value + point.values[i]);
    }
    const total = sum(points.map(({values}) => sum(values)));
    return [
      barChart('Requests in each quarter of an hour', SERIES, points),
      el('p.quiet', `Requests: ${count(total)}. Each bar is a quarter of an hour, in ${timeZone} time.`),
    ];
  }).node);
}

/** @param {Route[]} routes */
function routesCard(routes) {
  /** @param {number | null} milliseconds */
  const time = (milliseconds) => milliseconds === null ? '> 10 s' : `≤ ${count(milliseconds)} ms`;
  return card('Routes in the last minute', routes.length === 0 ? empty('No requests') : table(routes, (row) => row.server + row.route, [
    ['Route', ({route, server}) => [el('span.wrap', route || '(no location)'), clipped(server)], '.wide'],
    ['A second', ({rate}) => rate < 0.1 ? '< 0.1' : rounded(rate), '.number'],
    ['5xx', ({errors, requests}) => el(errors > 0 ? 'span.bad' : 'span', `${rounded(Math.min(100, 100 * errors / requests))}%`), '.number'],
    ['Median', (route) => time(route.p50_ms), '.number.optional'],
    ['99%', (route) => time(route.p99_ms), '.number'],
  ]));
}

/** @param {Gateway[]} gateways */
const healthCards = (gateways) => el('div.columns',
    healthCard('Redis', gateways, redisChecks, 'None in use'),
    healthCard('Upstreams', gateways, upstreamChecks, 'Nothing is proxied'),
    gateways.some(({certificates}) => certificates) && healthCard('Certificates', gateways, certificateChecks, ''));

export function overviewPage() {
  /** @param {Gateway} gateway */
  const forget = ({id}) => call(pathTo('fleet', id), {method: 'DELETE'}).then(view.refresh);
  /** @type {import('./live.js').View} */
  const view = live(1000, readFleet, (fleet) => [
    partialNotice(fleet),
    tilesOf(fleet),
    el('p.quiet', 'These are sums over the running gateways. Counts start when a gateway does.'),
    card('Gateways', table(fleet.gateways, ({id}) => id, [
      ['Gateway', (gateway) => [pageLink(pathTo('gateways', gateway.id), gateway.id), badgesOf(gateway)], '.wide'],
      ['Version', ({version}) => version, '.optional'],
      ['Configuration', ({configuration}) => el('code', configuration.digest), '.optional'],
      ['A second', (gateway) => isRunning(gateway) ? rounded(sum(valuesOf(gateway.rates))) :
        button('Forget', () => forget(gateway), '.small.changes'), '.number'],
    ])),
    healthCards(fleet.gateways.filter(isRunning)),
    routesCard(fleet.routes),
  ]);
  return el('div.stack', heading('Overview'), view.node, historyCard(''));
}

/** @param {string} id */
export function gatewayPage(id) {
  const view = live(1000, readFleet, (fleet) => {
    const gateway = fleet.gateways.find((each) => each.id === id);
    if (!gateway) return partialNotice(fleet) || card('', empty('There is no such gateway'));
    return [
      card('', badgesOf(gateway), el('p.quiet',
          `Sluice ${gateway.version}, started ${moment(gateway.started_at)}. Configuration `,
          el('code', gateway.configuration.digest), `, loaded ${moment(gateway.configuration.loaded_at)}.`)),
      el(isRunning(gateway) ? 'div.stack' : 'div.stack.stale', tilesOf(gateway), healthCards([gateway])),
    ];
  });
  return el('div.stack', heading(id), view.node, historyCard(id));
}
