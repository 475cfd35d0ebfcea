import {call, download} from './api.js';
import {barChart} from './chart.js';
import {
  badge, button, card, confirmAction, copy, count, day, dialog, el, empty, field, fill, form, heading, localTime, moment, poll,
  problem, table, toast,
} from './dom.js';

/** @typedef {{id: string, created_at: number, expires_at: number | null}} Key */
/** @typedef {{name: string, plan: string, disabled: boolean, created_at: number, meta: Record<string, string>, keys: Key[]}} Consumer */

const PAGE_SIZE = 50;
const CHART_DAYS = 30;

/** @param {string} name */
const pathOf = (name) => `consumers/${encodeURIComponent(name)}`;
/** @param {Consumer} consumer */
const stateBadge = (consumer) => consumer.disabled ? badge('disabled', 'bad') : badge('active', 'good');

/** @returns {Promise<string[]>} The names of the zones that keep a history. */
async function zonesWithHistory() {
  /** @type {{name: string, has_history: boolean}[]} */
  const zones = await call('limits');
  return zones.filter((zone) => zone.has_history).map((zone) => zone.name);
}

function createConsumer() {
  dialog('New consumer', (close) => form(async ({name, plan}) => {
    await call(pathOf(name.trim()), {method: 'PUT', headers: {'If-None-Match': '*'}, body: {plan}});
    location.hash = `#/${pathOf(name.trim())}`;
  }, el('div.fields', field('Name', {name: 'name', required: true, pattern: '[^\\/]*[^\\/. ][^\\/]*'}), field('Plan', {name: 'plan'})),
  el('div.row', el('button.primary', 'Create'), button('Cancel', close))));
}

/** @param {string} [key] Without it, everyone's usage is exported. */
async function exportUsage(key) {
  const zones = await zonesWithHistory();
  if (zones.length === 0) throw new Error('No zone keeps usage. Give one the option history=400d.');
  dialog('Export usage', (close) => form(async ({zone, from, to, by}) => {
    await download(`usage/${encodeURIComponent(zone)}`, {key, from, to, by, format: 'csv'}, `usage-${zone}.csv`);
    close();
  }, el('div.fields',
      el('label', 'Zone', el('select', {name: 'zone'}, zones.map((zone) => el('option', zone)))),
      el('label', 'A row for each', el('select', {name: 'by'}, el('option', 'month'), el('option', 'day'))),
      field('From', {name: 'from', type: 'date'}), field('To', {name: 'to', type: 'date'})),
  el('div.row', el('button.primary', 'Download'), button('Cancel', close))));
}

export function consumersPage() {
  const [fault, list, total] = [problem(), el('div', empty('Loading…')), el('span.quiet')];
  let cursors = [''];
  let next = '';
  let latest = 0;

  async function refresh() {
    const mine = ++latest;
    /** @type {{consumers: Consumer[], total: number, next_cursor: string | null}} */
    let found;
    try {
      found = await call('consumers', {query: {prefix: search.value, limit: PAGE_SIZE, cursor: cursors.at(-1)}});
    } catch (error) {
      if (error.label !== 'consumers_not_configured') throw error;
      fill(page, heading('Consumers'), card(null, empty('Consumers are not set up',
          'Add ', el('code', 'auth_consumer on;'), ' to a location and reload.')));
      return;
    }
    if (mine !== latest) return;
    next = found.next_cursor || '';
    [earlier.hidden, later.hidden] = [cursors.length === 1, !next];
    fill(total, `${count(found.total)} in all`);
    if (list.contains(document.activeElement)) return;
    const nothing = search.value ? empty('No name starts so') : empty('No consumers yet', 'Create one, and issue it a key.');
    fill(list, found.consumers.length === 0 ? nothing : table([
      ['Name', ({name}) => el('a.clip', {href: `#/${pathOf(name)}`}, el('strong', name)), '.wide'],
      ['Plan', ({plan}) => plan && badge(plan)],
      ['State', stateBadge],
      ['Keys', ({keys}) => count(keys.length), '.number.optional'],
    ], found.consumers));
  }

  const oninput = () => {
    cursors = [''];
    refresh().catch((error) => fill(fault, error.message));
  };
  const search = el('input.grow', {'type': 'search', 'aria-label': 'Search', 'placeholder': 'The start of a name', oninput});
  const earlier = button('Previous', () => {
    cursors.pop();
    return refresh();
  });
  const later = button('Next', () => cursors.push(next) && refresh());
  earlier.hidden = later.hidden = true;
  const page = el('div.stack',
      heading('Consumers', button('Export usage', () => exportUsage()), button('New consumer', createConsumer, '.primary')),
      fault, card(null, el('div.row', search, total), list, el('div.row', earlier, later)));
  poll(page, fault, 2000, refresh);
  return page;
}

/**
 * @param {string} zone
 * @param {string} name
 */
async function usageCard(zone, name) {
  /** @type {{today: string, timezone: string, usage: {day: string, used: number}[]}} */
  const {today, timezone, usage} = await call(`usage/${encodeURIComponent(zone)}`, {query: {key: name}});
  const byDay = new Map(usage.map((row) => [row.day, row.used]));
  const points = Array.from({length: CHART_DAYS}, (_, i) => {
    const label = new Date(Date.parse(today) - (CHART_DAYS - 1 - i) * 86400000).toISOString().slice(0, 10);
    return {label, values: [byDay.get(label) || 0]};
  });
  const thisMonth = usage.filter((row) => row.day.startsWith(today.slice(0, 7))).reduce((sum, row) => sum + row.used, 0);
  return card(null, el('div.row', el('h2.grow', `Usage of ${zone}`), el('span.quiet', `${count(thisMonth)} this month (${timezone})`)),
      barChart(`Usage of ${zone} by day`, ['used'], points));
}

/**
 * @param {string} name
 * @param {() => Promise<void>} onIssued
 */
function issueKey(name, onIssued) {
  dialog('Issue a key', (close) => form(async ({expires_at: expiry}) => {
    const {key} = await call(`${pathOf(name)}/keys`, {method: 'POST', body: {expires_at: localTime.seconds(expiry)}});
    close();
    dialog('The new key', (done) => [
      el('p', 'Copy it now. It is never shown again.'), el('p', el('code', key)),
      el('div.row', button('Copy', () => copy(key), '.primary'), button('Done', done)),
    ]);
    await onIssued();
  }, field('Expires, if ever', {name: 'expires_at', type: 'datetime-local', step: 1}),
  el('div.row', el('button.primary', 'Issue'), button('Cancel', close))));
}

/** @param {string} name */
export function consumerPage(name) {
  const [fault, about, keys, usage] = [problem(), card(null), el('div'), el('div.stack')];
  const actions = el('div.row', {hidden: true});
  /** @type {Consumer} */
  let consumer;

  /** @param {Key} key */
  const revoke = ({id}) => confirmAction(`Revoke ${id}?`, 'It stops working on every gateway within a second.', 'Revoke key', async () => {
    await call(`${pathOf(name)}/keys/${id}`, {method: 'DELETE'});
    fill(keys);
    await refresh();
  });

  async function refresh() {
    consumer = await call(pathOf(name));
    actions.hidden = false;
    fill(disable, consumer.disabled ? 'Enable' : 'Disable');
    fill(about, el('div.row', stateBadge(consumer), badge(consumer.plan ? `plan: ${consumer.plan}` : 'no plan'),
        el('span.quiet', `Created ${day(consumer.created_at)}`)),
    Object.entries(consumer.meta).map(([label, value]) => el('p.wrap', el('code', label), ' ', value)));
    if (!keys.contains(document.activeElement)) {
      fill(keys, consumer.keys.length === 0 ? empty('No keys yet') : table([
        ['Key', ({id}) => el('span.clip', `slk_${id}…`), '.wide'],
        ['Issued', (key) => day(key.created_at), '.optional'],
        ['Expires', (key) => key.expires_at ? moment(key.expires_at) : 'Never'],
        ['', (key) => button('Revoke', () => revoke(key), '.small.danger')],
      ], consumer.keys));
    }
    fill(usage, await Promise.all((await zonesWithHistory()).map((zone) => usageCard(zone, name))));
  }

  /** @param {{plan?: string, disabled?: boolean}} body */
  const change = async (body) => {
    await call(pathOf(name), {method: 'PUT', headers: {'If-Match': '*'}, body});
    await refresh();
  };
  const changePlan = () => dialog('Change plan', (close) => form(async ({plan}) => {
    await change({plan});
    close();
  }, field('Plan', {name: 'plan', value: consumer.plan}), el('div.row', el('button.primary', 'Save'), button('Cancel', close))));
  const remove = () => confirmAction(`Delete ${name}?`, 'Its keys stop working. Its usage is kept.', 'Delete consumer', async () => {
    await call(pathOf(name), {method: 'DELETE'});
    toast('Consumer deleted');
    location.hash = '#/consumers';
  });
  const disable = button('Disable', () => change({disabled: !consumer.disabled}));
  fill(actions, button('Issue a key', () => issueKey(name, refresh), '.primary'), button('Change plan', changePlan), disable,
      button('Export usage', () => exportUsage(name)), button('Delete', remove, '.danger'));
  const page = el('div.stack', heading(name, actions), fault, about, card('Keys', keys), usage);
  poll(page, fault, 2000, refresh);
  return page;
}
