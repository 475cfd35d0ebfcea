import {call} from './api.js';
import {el} from './dom.js';
import {count, moment} from './format.js';
import {button, choice, confirmAction} from './forms.js';
import {live, paging, recall, remember} from './live.js';
import {badge, card, empty, table} from './parts.js';

/**
 * @typedef {{token: string, user: string, quantity: number, confirmed_at: number, uncertain: boolean, refunded: boolean,
 *            items: Record<string, number> | null}} Order
 */

const PAGE_SIZE = 25;

/** @param {Order} order */
const contentsOf = ({items, quantity}) =>
  items ? Object.entries(items).map(([name, units]) => `${count(units)} × ${name}`).join(', ') : `${count(quantity)} bought`;

/** @param {string} salePath */
export function ordersCard(salePath) {
  /** @type {(order: Order, action: string) => Promise<void>} */
  const settle = ({token}, action) => call(`${salePath}/orders/${token}/${action}`, {method: 'POST'}).then(view.refresh);
  /** @param {Order} order */
  const refund = (order) => confirmAction(`Refund the order of ${order.user}?`,
      'Its stock goes on sale again. This cannot be undone.', 'Refund order', () => settle(order, 'refund'));

  /** @type {() => Promise<{orders: Order[], next_cursor: string | null}>} */
  const load = () => call(`${salePath}/orders`, {query: {limit: PAGE_SIZE, state: recall('state'), cursor: paging.cursor()}});
  /** @type {import('./live.js').View} */
  const view = live(2000, load, ({orders, next_cursor: next}) => [
    orders.length === 0 ? empty('No orders') : table(orders, ({token}) => token, [
      ['Buyer', (order) => [
        el('span.wrap', order.user), ' ', order.uncertain && badge('uncertain', 'warn'), order.refunded && badge('refunded'),
        el('div.quiet.wrap', `${contentsOf(order)} · ${moment(order.confirmed_at)}`),
      ], '.wide'],
      ['', (order) => el('div.row.actions.changes',
          order.uncertain && button('It was placed', () => settle(order, 'confirm'), '.small'),
          !order.refunded && button('Refund', () => refund(order), '.small.danger'))],
    ]),
    paging.buttons(next, view.refresh),
  ], {sale_not_found: () => empty('No orders')});

  /** @param {{target: HTMLSelectElement}} event */
  const onchange = ({target}) => {
    remember('state', target.value);
    paging.restart();
    view.refresh();
  };
  const states = [['', 'All orders'], ['uncertain', 'Uncertain'], ['refunded', 'Refunded']];
  return card('Orders', el('div.row', {onchange}, choice('Show', 'state', states, recall('state'))), view.node);
}
