import {call} from './api.js';
import {barChart} from './chart.js';
import {badge, card, count, duration, el, empty, fill, heading, moment, poll, problem, table, tile} from './dom.js';

const SAMPLES = 60;
const history = Array.from({length: SAMPLES}, () => ({label: '', values: [0, 0, 0]}));
const tones = {up: 'good', degraded: 'warn', down: 'bad'};

function sample(totals) {
  const failed = totals.requests_5xx;
  const refused = totals.requests_4xx;
  return {at: performance.now() / 1000, values: [totals.total_requests - refused - failed, refused, failed]};
}

function healthTable(title, rows, whenEmpty) {
  if (rows.length === 0) return empty(...whenEmpty);
  return table([
    [title, ({name, detail}) => [el('span.clip', name), el('span.quiet.clip', {title: detail}, detail)], '.wide'],
    ['Status', ({status}) => badge(status, tones[status]), '.number'],
  ], rows);
}

function health({redis, upstreams}) {
  const databases = Object.entries(redis).map(([name, {status, topology, cause, warnings}]) =>
    ({name, status, detail: cause || [topology, ...warnings || []].join('; ')}));
  const servers = Object.entries(upstreams).flatMap(([name, upstream]) =>
    upstream.servers.map(({address, status, active}) => ({name, status, detail: `${address} · ${active} in flight`})));
  return [
    card('Redis', healthTable('Name', databases, ['None in use', 'Nothing in this configuration needs Redis.'])),
    card('Upstreams', healthTable('Server', servers, ['No upstreams', 'Nothing in this configuration is proxied.'])),
  ];
}

export function overviewPage() {
  const [fault, tiles, traffic, cards, footer] = [problem(), el('div.tiles'), el('div'), el('div.columns'), el('p.quiet')];
  const page = el('div.stack', heading('Overview'), fault, tiles, card('Requests a second', traffic), cards, footer);
  let previous = null;
  poll(page, fault, 1000, async () => {
    const [totals, status, zones] = await Promise.all([call('metrics'), call('status'), call('limits')]);
    const now = sample(totals);
    if (previous) {
      // These three calls are requests too. A restart makes the totals fall.
      const rate = (value, i) => Math.max(0, value - previous.values[i] - (i === 0 ? 3 : 0)) / (now.at - previous.at);
      history.push({label: new Date().toLocaleTimeString(), values: now.values.map(rate)});
      history.shift();
    }
    previous = now;
    fill(tiles,
        tile('Requests a second', count(Math.round(history[SAMPLES - 1].values.reduce((sum, rate) => sum + rate)))),
        tile('Refused by limits', count(zones.reduce((sum, zone) => sum + zone.rejected, 0))),
        tile('Server errors', count(totals.requests_5xx)),
        tile('Open connections', count(totals.active_connections)),
        'total_clicks' in totals && tile('Link clicks', count(totals.total_clicks)));
    fill(traffic, barChart('Requests a second', ['served', 'refused (4xx)', 'failed (5xx)'], history));
    fill(cards, health(status));
    fill(footer, `This gateway only. Sluice ${status.version}, up ${duration(Date.now() / 1000 - status.started_at)}; `,
        `configuration loaded ${moment(status.configuration.loaded_at)}.`);
  });
  return page;
}
