import {call, download} from './api.js';
import {
  badge, button, card, confirmAction, count, dialog, el, empty, field, fill, form, heading, localTime, moment, poll, problem,
  table, tile, toast,
} from './dom.js';

const PAGE_SIZE = 50;
const PARTS = ['confirmed', 'held', 'available'];
const tones = {open: 'good', not_started: 'warn', paused: 'warn', all_held: 'warn'};

const pathOf = (id) => `sales/${encodeURIComponent(id)}`;
const put = (id, body) => call(pathOf(id), {method: 'PUT', body});
const stateBadge = (sale) => badge(sale.state.replace('_', ' '), tones[sale.state]);
const number = (label, name, value, min) => field(label, {name, type: 'number', min, value, required: true});
const time = (label, name, seconds) => field(label, {name, type: 'datetime-local', step: 1, value: localTime.text(seconds)});

function ledgerBar(sale) {
  const label = PARTS.map((part) => `${sale[part]} ${part}`).join(', ');
  return el('div.ledger', {'role': 'img', 'aria-label': label, 'title': label},
      PARTS.slice(0, 2).map((part, place) => el(`i.series-${place}`, {style: {width: `${100 * sale[part] / (sale.total || 1)}%`}})));
}

const settingFields = (sale) => [
  number('Units for each buyer', 'per_user', sale.per_user, 1),
  number('Seconds to confirm; 0 buys at once', 'hold_seconds', sale.hold_seconds, 0),
  time('Starts', 'starts_at', sale.starts_at),
  time('Ends', 'ends_at', sale.ends_at),
  number('Replicas that must hold a win', 'min_replicas', sale.min_replicas, 0),
  field('Post orders to', {name: 'notify_url', type: 'url', value: sale.notify_url, placeholder: 'Nowhere'}),
];

const bodyOf = (values) =>
  ({...values, starts_at: localTime.seconds(values.starts_at), ends_at: localTime.seconds(values.ends_at)});

function ask(title, verb, fields, save) {
  dialog(title, (close) => form(async (values) => {
    await save(values);
    close();
  }, el('div.fields', fields), el('div.row', el('button.primary', verb), button('Cancel', close))));
}

function createSale() {
  const fields = [field('Id', {name: 'id', required: true}), number('Stock', 'total', null, 0),
    settingFields({per_user: 1, hold_seconds: 300, min_replicas: 0})];
  ask('New sale', 'Create', fields, async ({id, ...values}) => {
    // The same call would change one that exists.
    const exists = await call(pathOf(id)).catch((error) => error.label === 'sale_not_found' ? null : Promise.reject(error));
    if (exists) throw new Error('There is already a sale with that id.');
    await put(id, bodyOf(values));
    location.hash = `#/${pathOf(id)}`;
  });
}

export function salesPage() {
  const [fault, list] = [problem(), el('div', empty('Loading…'))];
  const cursors = [''];
  let next = null;
  const refresh = async () => {
    const {sales, next_cursor: cursor} = await call('sales', {query: {limit: PAGE_SIZE, cursor: cursors.at(-1)}});
    next = cursor;
    [earlier.hidden, later.hidden] = [cursors.length === 1, !next];
    if (list.contains(document.activeElement)) return;
    fill(list, sales.length === 0 ? empty('No sales yet', 'Create one, and buyers can claim its stock.') : table([
      ['Sale', (sale) => [el('a.clip', {href: `#/${pathOf(sale.id)}`}, el('strong', sale.id)), ledgerBar(sale)], '.wide'],
      ['State', (sale) => [stateBadge(sale), sale.notify_error && badge('delivery failing', 'bad')]],
      ['Available', (sale) => count(sale.available), '.number'],
      ['Confirmed', (sale) => count(sale.confirmed), '.number.optional'],
    ], sales));
  };
  const earlier = button('Previous', () => cursors.pop() && refresh());
  const later = button('Next', () => cursors.push(next) && refresh());
  earlier.hidden = later.hidden = true;
  const page = el('div.stack', heading('Sales', button('New sale', createSale, '.primary')), fault,
      card(null, list, el('div.row', earlier, later)));
  poll(page, fault, 2000, refresh);
  return page;
}

function describe(sale) {
  return [
    el('div.tiles', tile('Total', count(sale.total)), tile('Available', count(sale.available)),
        tile('Held', count(sale.held)), tile('Confirmed', count(sale.confirmed))),
    card(null, el('div.row', el('h2.grow', 'Ledger'), stateBadge(sale)), ledgerBar(sale),
        el('p.row.quiet', el('span.key.series-0', 'confirmed'), el('span.key.series-1', 'held')),
        el('p.quiet', `Up to ${count(sale.per_user)} for each buyer.`,
            sale.starts_at && ` From ${moment(sale.starts_at)}.`, sale.ends_at && ` Until ${moment(sale.ends_at)}.`)),
    sale.notify_url && card('Delivery',
        el('p.wrap', `${count(sale.orders - sale.undelivered)} of ${count(sale.orders)} orders have reached ${sale.notify_url}`),
        sale.notify_error && el('p.problem', `The last attempt failed: ${sale.notify_error}. It will be tried again.`)),
  ];
}

export function salePage(id) {
  const [fault, details, actions] = [problem(), el('div.stack'), el('div.row', {hidden: true})];
  let sale = null;
  const show = (latest) => {
    sale = latest;
    actions.hidden = false;
    fill(pause, sale.paused ? 'Resume' : 'Pause');
    fill(details, describe(sale));
  };
  const change = async (body) => show(await put(id, body));
  const pause = button('Pause', () => change({paused: !sale.paused}));
  const remove = async () => {
    await call(pathOf(id), {method: 'DELETE'});
    toast('Sale deleted');
    location.hash = '#/sales';
  };
  fill(actions, pause,
      button('Restock', () => ask('Restock', 'Save', number('New total, with what is sold', 'total', sale.total, 0), change)),
      button('Edit', () => ask(`Edit ${id}`, 'Save', settingFields(sale), (values) => change(bodyOf(values)))),
      button('Download orders', () => download(`${pathOf(id)}/orders`, {format: 'csv'}, `${id}-orders.csv`)),
      button('Delete', () => confirmAction(`Delete ${id}?`, 'Its holds and orders go with it.', 'Delete sale', remove), '.danger'));
  const page = el('div.stack', heading(id, actions), fault, details);
  poll(page, fault, 1000, async () => show(await call(pathOf(id))));
  return page;
}
