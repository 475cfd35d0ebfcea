import {call, download, labelOf, pathTo} from './api.js';
import {barChart} from './chart.js';
import {el} from './dom.js';
import {count, day, moment, sum} from './format.js';
import {ask, button, choice, confirmAction, field, nameField, readName, showSecret, timeField, withTimes} from './forms.js';
import {live, paging, recall, searchField} from './live.js';
import {badge, card, empty, heading, notSetUp, pageLink, table, toast} from './parts.js';

/**
 * @typedef {{id: string, created_at: number, expires_at: number | null}} Key
 * @typedef {{name: string, plan: string, disabled: boolean, created_at: number, meta: Record<string, string>,
 *            keys: Key[]}} Consumer
 * @typedef {{zone: string, today: string, timezone: string, usage: {day: string, used: number}[]}} Usage
 */

const PAGE_SIZE = 50;
const CHART_DAYS = 30;

/** @param {Consumer} consumer */
const stateBadge = (consumer) => consumer.disabled ? badge('disabled', 'bad') : badge('active', 'good');

/** @returns {Promise<string[]>} The names of the zones that keep a history. */
async function zonesWithHistory() {
  /** @type {{name: string, has_history: boolean, is_used: boolean}[]} */
  const zones = await call('limits');
  return zones.filter((zone) => zone.has_history && zone.is_used).map((zone) => zone.name);
}

const createConsumer = () => ask('New consumer', 'Create', [nameField('Name', 'name'), field('Plan', {name: 'plan'})],
    async (values) => {
      const path = pathTo('consumers', readName(values, 'name'));
      await call(path, {method: 'PUT', headers: {'If-None-Match': '*'}, body: {plan: values.plan}});
      location.hash = `#/${path}`;
    });

/** @param {string} [key] Without it, everyone's usage is exported. */
async function exportUsage(key) {
  const zones = await zonesWithHistory();
  if (zones.length === 0) throw new Error('No zone keeps usage. Give one the option history=400d.');
  ask('Export usage', 'Download', [
    choice('Zone', 'zone', zones.map((zone) => [zone]), zones[0]),
    choice('A row for each', 'by', [['month'], ['day']], 'month'),
    field('From', {name: 'from', type: 'date'}),
    field('To', {name: 'to', type: 'date'}),
  ], ({zone, ...range}) => download(pathTo('usage', zone), {...range, key, format: 'csv'}, `usage-${zone}.csv`));
}

export function consumersPage() {
  /** @type {() => Promise<{consumers: Consumer[], total: number, next_cursor: string | null}>} */
  const load = () => call('consumers', {query: {prefix: recall('q'), limit: PAGE_SIZE, cursor: paging.cursor()}});
  /** @type {import('./live.js').View} */
  const view = live(2000, load, ({consumers, total, next_cursor: next}) => [
    el('p.quiet', `${count(total)} in all`),
    consumers.length > 0 ? table(consumers, ({name}) => name, [
      ['Name', ({name, plan}) => [pageLink(pathTo('consumers', name), name), ' ', plan && badge(plan)], '.wide'],
      ['State', stateBadge],
      ['Keys', ({keys}) => count(keys.length), '.number.optional'],
    ]) : recall('q') ? empty('No name starts so') : empty('No consumers yet', 'Create one, and issue it a key.'),
    paging.buttons(next, view.refresh),
  ], {consumers_not_configured: () => notSetUp('Consumers are not set up', 'auth_consumer on;')});
  return el('div.stack',
      heading('Consumers', button('Export usage', () => exportUsage()), button('New consumer', createConsumer, '.primary.changes')),
      card('', el('div.row', searchField('The start of a name', view.refresh)), view.node));
}

/** @type {(name: string) => Promise<Usage[]>} A token for consumers alone may not read usage. */
async function loadUsage(name) {
  const zones = await zonesWithHistory().catch((error) => labelOf(error) === 'role_forbids' ? [] : Promise.reject(error));
  return Promise.all(zones.map(async (zone) => ({...await call(pathTo('usage', zone), {query: {key: name}}), zone})));
}

/** @param {Usage} history */
function usageCard({zone, today, timezone, usage}) {
  const byDay = new Map(usage.map((row) => [row.day, row.used]));
  const points = Array.from({length: CHART_DAYS}, (_, i) => {
    const label = new Date(Date.parse(today) - (CHART_DAYS - 1 - i) * 86400000).toISOString().slice(0, 10);
    return {label, values: [byDay.get(label) || 0]};
  });
  const thisMonth = sum(usage.filter((row) => row.day.startsWith(today.slice(0, 7))).map((row) => row.used));
  return card(`Usage of ${zone}`, el('p.quiet', `${count(thisMonth)} this month (${timezone})`),
      barChart(`Usage of ${zone} by day`, ['used'], points));
}

/** @param {string} name */
export function consumerPage(name) {
  const path = pathTo('consumers', name);
  /** @param {{plan?: string, disabled?: boolean}} body */
  const change = (body) => call(path, {method: 'PUT', headers: {'If-Match': '*'}, body}).then(view.refresh);
  const issueKey = () => ask('Issue a key', 'Issue', timeField('Expires, if ever', 'expires_at'), async (values) => {
    showSecret('The new key', (await call(`${path}/keys`, {method: 'POST', body: withTimes(values, 'expires_at')})).key);
    view.refresh();
  });
  /** @param {Key} key */
  const revoke = ({id}) => confirmAction(`Revoke ${id}?`, 'It stops working on every gateway within a second.', 'Revoke key',
      () => call(`${path}/keys/${id}`, {method: 'DELETE'}).then(view.refresh));
  const remove = () => confirmAction(`Delete ${name}?`, 'Its keys stop working. Its usage is kept.', 'Delete consumer', async () => {
    await call(path, {method: 'DELETE'});
    toast('Consumer deleted');
    location.hash = '#/consumers';
  });

  /** @type {() => Promise<[Consumer, Usage[]]>} */
  const load = () => Promise.all([call(path), loadUsage(name)]);
  /** @type {import('./live.js').View} */
  const view = live(2000, load, ([consumer, usage]) => [
    el('div.row',
        button('Issue a key', issueKey, '.primary.changes'),
        button('Change plan', () => ask('Change plan', 'Save', field('Plan', {name: 'plan', value: consumer.plan}), change), '.changes'),
        button(consumer.disabled ? 'Enable' : 'Disable', () => change({disabled: !consumer.disabled}), '.changes', 'disable'),
        button('Export usage', () => exportUsage(name)),
        button('Delete', remove, '.danger.changes')),
    card('', el('div.row', stateBadge(consumer), badge(consumer.plan ? `plan: ${consumer.plan}` : 'no plan'),
        el('span.quiet', `Created ${day(consumer.created_at)}`)),
    Object.entries(consumer.meta).map(([label, value]) => el('p.wrap', el('code', label), ' ', value))),
    card('Keys', consumer.keys.length === 0 ? empty('No keys yet') : table(consumer.keys, ({id}) => id, [
      ['Key', (key) => [
        el('span.clip', `slk_${key.id}…`), el('span.quiet', key.expires_at ? `Expires ${moment(key.expires_at)}` : 'Never expires'),
      ], '.wide'],
      ['Issued', (key) => day(key.created_at), '.optional'],
      ['', (key) => button('Revoke', () => revoke(key), '.small.danger.changes')],
    ])),
    usage.map(usageCard),
  ], {consumer_not_found: () => card('', empty('There is no such consumer', pageLink('consumers', 'See all consumers')))});
  return el('div.stack', heading(name), view.node);
}
