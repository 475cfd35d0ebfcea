import {call, download, labelOf, pathTo, Refusal, saveChanges} from './api.js';
import {el} from './dom.js';
import {count, counted, moment, timeZone} from './format.js';
import {ask, button, confirmAction, field, nameField, numberField, readName, timeField, timeText, withTimes} from './forms.js';
import {live, paging} from './live.js';
import {ordersCard} from './orders.js';
import {badge, card, empty, heading, notSetUp, pageLink, table, tile, toast} from './parts.js';

/**
 * @typedef {{total: number, available: number, held: number, confirmed: number}} Stock
 * @typedef {{per_user: number, hold_seconds: number, min_replicas: number, starts_at?: number | null,
 *            ends_at?: number | null, notify_url?: string | null}} Settings
 * @typedef {Stock & Settings & {id: string, version: string, state: string, paused: boolean, refunded: number,
 *            items: Record<string, Stock> | null, delivered: number, undelivered: number, notify_error: string | null}} Sale
 */

const PAGE_SIZE = 50;
/** @type {Record<string, string>} */
const tones = {open: 'good', not_started: 'warn', paused: 'warn', all_held: 'warn'};

/** @param {Sale} sale */
const stateBadge = (sale) => badge(sale.state.replace('_', ' '), tones[sale.state]);

/** @param {Stock} stock */
function ledgerBar({total, available, held, confirmed}) {
  const label = `${confirmed} confirmed, ${held} held, ${available} available`;
  return el('div.ledger', {'role': 'img', 'aria-label': label, 'title': label},
      [confirmed, held].map((part, place) => el(`i.series-${place}`, {style: {width: `${100 * part / (total || 1)}%`}})));
}

/** @param {Settings} sale */
const settingFields = (sale) => [
  numberField('Units for each buyer', 'per_user', sale.per_user, 1),
  numberField('Seconds to confirm; 0 buys at once', 'hold_seconds', sale.hold_seconds, 0),
  timeField('Starts', 'starts_at', sale.starts_at),
  timeField('Ends', 'ends_at', sale.ends_at),
  numberField('Replicas that must hold a win', 'min_replicas', sale.min_replicas, 0),
  field('Post orders to', {name: 'notify_url', inputmode: 'url', value: sale.notify_url, placeholder: 'Nowhere'}),
  el('p.quiet.whole', `Times are in ${timeZone}.`),
];

/** @param {Record<string, string>} values */
function settingsIn(values) {
  const url = values.notify_url.trim();
  return withTimes({...values, notify_url: /^[^/@]+\.[^/@]+(\/|$)/.test(url) ? `https://${url}` : url}, 'starts_at', 'ends_at');
}

/** @param {Sale} sale The result is what the form gives if nothing is typed. */
const settingsOf = (sale) => settingsIn({
  per_user: String(sale.per_user), hold_seconds: String(sale.hold_seconds), min_replicas: String(sale.min_replicas),
  starts_at: timeText(sale.starts_at), ends_at: timeText(sale.ends_at), notify_url: sale.notify_url || '',
});

const createSale = () => ask('New sale', 'Create', [
  nameField('Id', 'id'), numberField('Stock', 'total', null, 0), settingFields({per_user: 1, hold_seconds: 300, min_replicas: 0}),
], async (values) => {
  const path = pathTo('sales', readName(values, 'id'));
  await call(path, {method: 'PUT', headers: {'If-None-Match': '*'}, body: {...settingsIn(values), id: undefined}});
  location.hash = `#/${path}`;
});

export function salesPage() {
  /** @type {() => Promise<{sales: Sale[], next_cursor: string | null}>} */
  const load = () => call('sales', {query: {limit: PAGE_SIZE, cursor: paging.cursor()}});
  /** @type {import('./live.js').View} */
  const view = live(2000, load, ({sales, next_cursor: next}) => card('',
      sales.length === 0 ? empty('No sales yet', 'Create one, and buyers can claim its stock.') : table(sales, ({id}) => id, [
        ['Sale', (sale) => [
          el('div.row', pageLink(pathTo('sales', sale.id), sale.id), stateBadge(sale), sale.notify_error && badge('delivery failing', 'bad')),
          ledgerBar(sale),
        ], '.wide'],
        ['Available', (sale) => count(sale.available), '.number'],
        ['Confirmed', (sale) => count(sale.confirmed), '.number.optional'],
      ]), paging.buttons(next, view.refresh)),
  {sales_not_configured: () => notSetUp('Sales are not set up', 'seckill_token')});
  return el('div.stack', heading('Sales', button('New sale', createSale, '.primary.changes')), view.node);
}

/** @param {Sale} sale */
const describe = (sale) => [
  el('div.tiles', tile('Total', count(sale.total)), tile('Available', count(sale.available)), tile('Held', count(sale.held)),
      tile('Confirmed', count(sale.confirmed)), sale.refunded > 0 && tile('Refunded', count(sale.refunded))),
  card('Ledger', ledgerBar(sale),
      el('p.row.quiet', stateBadge(sale), el('span.key.series-0', 'confirmed'), el('span.key.series-1', 'held')),
      el('p.quiet', `Up to ${count(sale.per_user)} for each buyer.`, sale.starts_at && ` From ${moment(sale.starts_at)}.`,
          sale.ends_at && ` Until ${moment(sale.ends_at)}.`),
      sale.items && table(Object.entries(sale.items), ([name]) => name, [
        ['Item', ([name, stock]) => [el('span.wrap', name), ledgerBar(stock)], '.wide'],
        ['Available', ([, stock]) => count(stock.available), '.number'],
        ['Total', ([, stock]) => count(stock.total), '.number'],
      ])),
  sale.notify_url && card('Delivery',
      el('p.wrap', `${count(sale.delivered)} delivered to ${sale.notify_url}, and ${count(sale.undelivered)} waiting.`),
      sale.notify_error && el('p.problem', `The last attempt failed: ${sale.notify_error}. It will be tried again.`)),
];

/** @type {(sale: Sale, refresh: () => unknown) => void} */
function restock(sale, refresh) {
  const path = pathTo('sales', sale.id);
  if (!sale.items) {
    return ask('Restock', 'Save', numberField('New total, with what is sold', 'total', sale.total, 0),
        (values) => saveChanges(path, 'PUT', sale, ({total}) => ({total: String(total)}), values).then(refresh));
  }
  const stocks = Object.entries(sale.items);
  ask('Restock', 'Save', stocks.map(([name, {total}]) => numberField(`Total of ${name}`, name, total, 0)), (values) => {
    const changed = stocks.map(([name]) => name).filter((name, at) => Number(values[name]) !== stocks[at][1].total);
    /** @param {(name: string) => number} totalOf */
    const itemsWith = (totalOf) => ({items: Object.fromEntries(changed.map((name) => [name, {total: totalOf(name)}]))});
    /** @param {Sale} each */
    const fieldsOf = ({items}) => itemsWith((name) => items && items[name] ? items[name].total : -1);
    return saveChanges(path, 'PUT', sale, fieldsOf, itemsWith((name) => Number(values[name]))).then(refresh);
  });
}

/** @param {Sale} sale */
function deleteSale({id, undelivered}) {
  const warning = undelivered > 0 ? ` ${counted(undelivered, 'order')} never reached your backend, and will be lost.` : '';
  confirmAction(`Delete ${id}?`, `Its holds and orders go with it.${warning}`, warning ? 'Delete anyway' : 'Delete sale', async () => {
    await call(pathTo('sales', id), {method: 'DELETE', query: {force: undelivered > 0}}).catch((error) => {
      throw labelOf(error) === 'orders_undelivered' ? new Refusal('New orders are waiting to be delivered. Cancel, and look again.') : error;
    });
    toast('Sale deleted');
    location.hash = '#/sales';
  });
}

/** @param {string} id */
export function salePage(id) {
  const path = pathTo('sales', id);
  /** @param {boolean} paused */
  const pause = (paused) => call(path, {method: 'PUT', headers: {'If-Match': '*'}, body: {paused}}).then(view.refresh);
  /** @param {Sale} sale */
  const edit = (sale) => ask(`Edit ${id}`, 'Save', settingFields(sale),
      (values) => saveChanges(path, 'PUT', sale, settingsOf, settingsIn(values)).then(view.refresh));
  /** @type {import('./live.js').View} */
  const view = live(1000, () => call(path), (/** @type {Sale} */ sale) => [
    el('div.row',
        button(sale.paused ? 'Resume' : 'Pause', () => pause(!sale.paused), '.changes', 'pause'),
        button('Restock', () => restock(sale, view.refresh), '.changes'),
        button('Edit', () => edit(sale), '.changes'),
        button('Download orders', () => download(`${path}/orders`, {format: 'csv'}, `${id}-orders.csv`)),
        button('Delete', () => deleteSale(sale), '.danger.changes')),
    describe(sale),
  ], {sale_not_found: () => card('', empty('There is no such sale', pageLink('sales', 'See all sales')))});
  return el('div.stack', heading(id), view.node, ordersCard(path));
}
