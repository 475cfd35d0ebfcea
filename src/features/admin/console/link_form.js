// What the list of links and a link's own page share.

import {download, fetchFile, pathTo, saveChanges} from './api.js';
import {el} from './dom.js';
import {timeZone} from './format.js';
import {ask, button, checkbox, choice, field, timeField, timeText, withTimes} from './forms.js';
import {badge, dialog} from './parts.js';

/**
 * @typedef {{device: string[], language: string[], country: string[], query: string[], url: string}} Rule
 * @typedef {{url: string, weight: number}} Variant
 * @typedef {{id: string, version: string, short_code: string, short_url: string, long_url: string, title: string,
 *            tags: string[], aliases: string[], state: string, created_at: number, starts_at: number | null,
 *            expires_at: number | null, max_visits: number | null, status: number, forward_query: boolean, rules: Rule[],
 *            variants: Variant[], fallback_url: string | null, has_password: boolean, clicks: number, bot_clicks: number}} Link
 */

/** @type {Record<string, string>} */
const tones = {active: 'good', not_started: 'warn'};
const statuses = [['302', '302, temporary'], ['301', '301, permanent'], ['307', '307, temporary'], ['308', '308, permanent']];

/** @param {{id: string}} link */
export const pathOf = ({id}) => pathTo('links', id);
/** @param {Link} link */
export const stateBadge = ({state}) => badge(state.replace('_', ' '), tones[state]);

/** @type {(label: string, name: string, value: unknown, spec?: string) => HTMLElement} */
export const urlField = (label, name, value, spec = 'label') => field(label,
    {name, value, inputmode: 'url', autocapitalize: 'off', required: name === 'url', placeholder: 'example.com/page'}, spec);

/** @param {Partial<Link>} link */
export const optionFields = (link) => [
  field('Custom code', {name: 'custom_code', value: link.short_code, required: Boolean(link.id), placeholder: 'Made for you'}),
  field('Title', {name: 'title', value: link.title}),
  field('Tags, with commas between', {name: 'tags', value: (link.tags || []).join(', ')}),
  timeField('Starts', 'starts_at', link.starts_at),
  timeField('Expires', 'expires_at', link.expires_at),
  field('Most visits', {name: 'max_visits', type: 'number', min: 1, value: link.max_visits, placeholder: 'No limit'}),
  urlField('Once expired or used up, go to', 'fallback_url', link.fallback_url),
  field('Password', {name: 'password', type: 'password', autocomplete: 'new-password', placeholder: link.has_password ? 'Unchanged' : 'None'}),
  choice('Redirect', 'status', statuses, String(link.status)),
  checkbox('Pass the visitor’s query on', 'forward_query', link.forward_query !== false),
  link.has_password && checkbox('Remove the password', 'removes_password', false),
  el('p.quiet.whole', `Times are in ${timeZone}.`, link.id && ' If you change the code, the old one goes on working.'),
];

/** @param {Record<string, string>} values */
export const bodyOf = ({password, removes_password: removesPassword, ...values}) => withTimes({
  ...values, forward_query: 'forward_query' in values, password: removesPassword ? null : password || undefined,
}, 'starts_at', 'expires_at');

/** @param {Link} link The result is what the form gives if nothing is typed. A field cannot hold a line break. */
const fieldsOf = (link) => bodyOf({
  url: link.long_url, custom_code: link.short_code, title: link.title.replace(/[\r\n]/g, ''), tags: link.tags.join(', '),
  starts_at: timeText(link.starts_at), expires_at: timeText(link.expires_at), max_visits: String(link.max_visits || ''),
  fallback_url: link.fallback_url || '', status: String(link.status), ...link.forward_query && {forward_query: 'on'},
});

/** @type {(link: Link, onSaved: (saved: Link) => unknown) => void} */
export const editLink = (link, onSaved) =>
  ask(`Edit ${link.short_code}`, 'Save', [urlField('Long URL', 'url', link.long_url, 'label.whole'), optionFields(link)],
      (values) => saveChanges(pathOf(link), 'PATCH', link, fieldsOf, bodyOf(values)).then(onSaved));

/** @param {{id: string, short_code: string, short_url: string}} link */
export async function showQr(link) {
  const source = await fetchFile(`${pathOf(link)}/qr`, {format: 'svg'});
  /** @param {string} format */
  const save = (format) => download(`${pathOf(link)}/qr`, {format, size: 1024}, `${link.short_code}.${format}`);
  dialog(link.short_url, (close) => [
    el('img.qr', {src: source, alt: `QR code of ${link.short_url}`}),
    el('div.row', button('Close', close), button('Save PNG', () => save('png')), button('Save SVG', () => save('svg'))),
  ]);
}
