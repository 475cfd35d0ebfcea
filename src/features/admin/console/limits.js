import {call} from './api.js';
import {
  badge, button, card, choice, count, duration, el, empty, field, fill, form, heading, moment, poll, problem, table, toast,
} from './dom.js';

const lengths = [['3600', 'An hour'], ['86400', 'A day'], ['604800', 'A week'], ['2592000', '30 days']];

/** @param {{from_variables: boolean, limit: number | null, window?: number, timezone?: string}} zone */
function rateOf({from_variables: isVariable, limit, window, timezone}) {
  if (isVariable) return 'a rate for each request';
  if (limit === null) return 'unlimited';
  if (!window) return `${count(limit)} at once`;
  if (!timezone) return `${count(limit)} in ${duration(window)}`;
  return `${count(limit)} a ${window === 86400 ? 'day' : window === 604800 ? 'week' : 'month'} (${timezone})`;
}

function usagePanel(usage, ask) {
  const override = async ({limit, seconds}) => {
    await ask({method: 'PUT', body: {limit: Number(limit), expires_in: Number(seconds)}});
    toast('The new limit is in force');
  };
  const reset = async () => {
    await ask({method: 'DELETE'});
    toast('Usage and override cleared');
  };
  return [
    el('p.wrap', el('strong', usage.key), ` has used ${count(usage.used)}`,
        usage.limit === null ? ' with no limit' : ` of ${count(usage.limit)}`,
        usage.reset > 0 && `, and starts afresh in ${duration(usage.reset)}`, '. ',
        usage.banned_until && badge(`banned until ${moment(usage.banned_until)}`, 'bad'),
        usage.override && badge(`overridden until ${moment(usage.override.expires_at)}`, 'warn')),
    usage.limit !== null && el('progress', {'value': usage.used, 'max': Math.max(usage.limit, 1), 'aria-label': 'Used'}),
    form(override, el('div.row.ends',
        field('New limit', {name: 'limit', type: 'number', min: 0, required: true, value: usage.limit * 2},
            'label.grow'),
        choice('For', 'seconds', lengths, '86400'),
        el('button.primary', 'Set limit'),
        button('Reset', reset, '.danger'))),
  ];
}

/** The parts that hold controls are made once, so that a refresh takes neither focus nor typed text away. */
function zoneCard(name) {
  const [summary, totals, refused, panel] = [el('div.row'), el('p.quiet'), el('div'), el('div.stack', {role: 'status'})];
  const lookUp = (key) => {
    const ask = async (options) => {
      const usage = await call(`limits/${encodeURIComponent(name)}`, {query: {key}, ...options});
      fill(panel, usagePanel(usage, ask));
    };
    return ask({});
  };
  const search = form(({key}) => lookUp(key), el('div.row.ends',
      field('Key', {name: 'key', required: true, placeholder: 'An address, a user…'}, 'label.grow'),
      el('button', 'Look up')));
  const update = (zone) => {
    fill(summary, el('h2.grow', name),
        badge(rateOf(zone)),
        badge(zone.algorithm.replace('_', ' ')), badge(zone.store), zone.shadow && badge('shadow', 'warn'));
    fill(totals, `${count(zone.passed)} passed and ${count(zone.rejected + zone.shadow_rejected)} over the limit here`,
        zone.without_redis > 0 && `; ${count(zone.without_redis)} decided without Redis`);
    if (refused.contains(document.activeElement)) return;
    fill(refused, zone.most_refused.length === 0 ? empty('Nobody has been refused') : table([
      ['Most refused', ({key}) => el('span.clip', {title: key}, key), '.wide'],
      ['Refusals', ({refusals}) => count(refusals), '.number'],
      ['', ({key}) => !zone.keys_hidden && button('Look up', () => lookUp(key), '.small')],
    ], zone.most_refused.slice(0, 5)));
  };
  return {node: card(null, summary, totals, el('div.columns', refused, el('div.stack', search, panel))), update};
}

export function limitsPage() {
  const [fault, list, cards] = [problem(), el('div.stack'), new Map()];
  const page = el('div.stack', heading('Limits'), fault, list);
  let shown = null;
  poll(page, fault, 2000, async () => {
    const zones = await call('limits');
    for (const zone of zones) {
      if (!cards.has(zone.name)) cards.set(zone.name, zoneCard(zone.name));
      cards.get(zone.name).update(zone);
    }
    const names = zones.map(({name}) => name);
    if (String(names) === shown) return;
    shown = String(names);
    fill(list, names.map((name) => cards.get(name).node), names.length === 0 && card(null, empty('No limits yet',
        'Add ', el('code', 'rate_limit_zone visitor key=$remote_addr rate=10/60s;'), ' and reload.')));
  });
  return page;
}
