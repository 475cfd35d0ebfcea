import {call, pathTo} from './api.js';
import {el} from './dom.js';
import {count, duration, moment} from './format.js';
import {ask, button, field} from './forms.js';
import {live} from './live.js';
import {badge, heading, notSetUp, pageLink, tile} from './parts.js';

/**
 * @typedef {{name: string, state: string, inside: number, waiting: number, active: number, admit: string | null,
 *            paused: boolean, admitted: number, wait_seconds: number | null, opens_at: number | null, sale: string | null,
 *            remaining: number | null, configured: {active: number, admit: string | null}}} Room
 */

/** @type {(room: Room, refresh: () => unknown) => HTMLElement} */
function roomSection(room, refresh) {
  /** @param {object} body */
  const change = (body) => call(pathTo('rooms', room.name), {method: 'PATCH', body}).then(refresh);
  /** @type {Record<string, string>} An empty field stands for the configuration's value. */
  const shown = {
    active: room.active === room.configured.active ? '' : String(room.active),
    admit: room.admit === room.configured.admit ? '' : room.admit || 'off',
  };
  const steer = () => ask(`Steer ${room.name}`, 'Save', [
    field('Most inside', {name: 'active', type: 'number', min: 0, value: shown.active, placeholder: `${room.configured.active}, as configured`}),
    field('Let in at most, such as 100/1m', {name: 'admit', value: shown.admit, placeholder: `${room.configured.admit || 'off'}, as configured`}),
  ], (values) => change(Object.fromEntries(Object.entries(values).filter(([name, text]) => text !== shown[name]))));

  return el('section.stack', {'data-key': room.name},
      el('div.row', el('h2.grow', room.name), badge(room.state.replace('_', ' '), room.state === 'open' ? 'good' : 'warn'),
          button(room.paused ? 'Resume' : 'Pause', () => change({paused: !room.paused}), '.changes', 'pause'),
          button('Steer', steer, '.changes')),
      el('div.tiles', tile('Inside', `${count(room.inside)} of ${count(room.active)}`), tile('Waiting', count(room.waiting)),
          tile('A newcomer waits', room.wait_seconds === null || room.wait_seconds < 0 ? 'unknown' : duration(room.wait_seconds)),
          tile('Let in so far', count(room.admitted))),
      el('p.quiet', room.admit && `It lets in at most ${room.admit}. `, room.opens_at && `It opens ${moment(room.opens_at)}. `,
          room.sale && ['It is tied to the sale ', pageLink(pathTo('sales', room.sale), room.sale),
            room.remaining !== null && `, which has ${count(room.remaining)} left`, '.']));
}

export function roomsPage() {
  /** @type {import('./live.js').View} */
  const view = live(1000, () => call('rooms'), (/** @type {Room[]} */ rooms) => rooms.length === 0 ?
    notSetUp('No waiting rooms yet', 'waiting_room_zone drop active=500;') : rooms.map((room) => roomSection(room, view.refresh)));
  return el('div.stack', heading('Waiting rooms'), view.node);
}
