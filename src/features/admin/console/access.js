// The admin API's own tokens, and the log of what they have changed.

import {call, pathTo} from './api.js';
import {el} from './dom.js';
import {day, moment, timeZone} from './format.js';
import {ask, button, choice, confirmAction, nameField, readName, showSecret} from './forms.js';
import {live, paging} from './live.js';
import {badge, card, empty, heading, table} from './parts.js';

/**
 * @typedef {{name: string, role: string, created_at: number}} Token
 * @typedef {Record<string, unknown> | null} State
 * @typedef {{id: string, time: number, who: string, address: string, action: string, path: string, subject: string,
 *            status: number, fields: string[], before: State, after: State, is_cut?: boolean}} Entry
 */

/** @param {string} role */
const describeRole = (role) => role === 'all' ? 'Everything' : role === 'read' ? 'Read only' : `Only ${role}`;

export function tokensPage() {
  /** @param {string[]} roles */
  const issue = (roles) => ask('New token', 'Issue', [
    nameField('Name', 'name'), choice('Role', 'role', roles.map((role) => [role, describeRole(role)]), 'read'),
  ], async (values) => {
    const {token} = await call(pathTo('tokens', readName(values, 'name')), {method: 'POST', body: {role: values.role}});
    showSecret('The new token', token);
    view.refresh();
  });
  /** @param {Token} token */
  const revoke = ({name}) => confirmAction(`Revoke ${name}?`, 'It stops working on every gateway at once.', 'Revoke token',
      () => call(pathTo('tokens', name), {method: 'DELETE'}).then(view.refresh));
  /** @type {import('./live.js').View} */
  const view = live(2000, () => call('tokens'), (/** @type {{tokens: Token[], roles: string[]}} */ {tokens, roles}) => [
    el('div.row', button('New token', () => issue(roles), '.primary')),
    card('', tokens.length === 0 ? empty('No named tokens yet', 'Give each person their own, and the audit log can name them.') :
      table(tokens, ({name}) => name, [
        ['Name', ({name, role}) => [el('strong.wrap', name), ' ', badge(describeRole(role))], '.wide'],
        ['Issued', (token) => day(token.created_at), '.optional'],
        ['', (token) => button('Revoke', () => revoke(token), '.small.danger')],
      ])),
  ]);
  return el('div.stack', heading('Tokens'), view.node);
}

/** @type {(name: string, value: unknown) => string} */
function describeValue(name, value) {
  if (value === null || value === undefined || value === '') return 'nothing';
  if (typeof value === 'number' && /_(at|until)$/.test(name)) return moment(value);
  return typeof value === 'string' ? value : JSON.stringify(value);
}

/** @param {Entry} entry */
function describeEntry({id, time, who, address, action, path, subject, status, fields, before, after, is_cut: isCut}) {
  const whole = before && after ? Object.keys({...before, ...after}) :
    Object.entries(before || after || {}).filter(([, value]) => value && String(value) !== '').map(([name]) => name);
  const hidden = fields.filter((name) => /secret|password/.test(name));
  return el('section.card.stack', {'data-key': id},
      el('p.wrap', el('strong', who), ` · ${action.replace(/[A-Z]/g, (letter) => ` ${letter.toLowerCase()}`)} · `,
          el('code', `${path} ${subject}`.trim()), ' ', status >= 500 && badge('may not have been made', 'warn')),
      el('p.quiet', `${moment(time)}, from ${address}`, hidden.length > 0 && `. It also set: ${hidden.join(', ')}`,
          isCut && '. The values were too large to keep'),
      whole.length > 0 && el('dl.values', whole.map((name) => [
        el('dt', name.replace(/_/g, ' ')),
        el('dd', before && el('del', describeValue(name, before[name])), before && after && ' → ', after && describeValue(name, after[name])),
      ])));
}

export function auditPage() {
  /** @type {() => Promise<{entries: Entry[], next_cursor: string | null}>} */
  const load = () => call('audit', {query: {limit: 25, cursor: paging.cursor()}});
  /** @type {import('./live.js').View} */
  const view = live(2000, load, ({entries, next_cursor: next}) => [
    entries.length === 0 ? card('', empty('Nothing has been changed yet')) : el('p.quiet', `Times are in ${timeZone}.`),
    entries.map(describeEntry),
    paging.buttons(next, view.refresh),
  ]);
  return el('div.stack', heading('Audit log'), view.node);
}
