// What the list of links and a link's own page share.

import {call, download, fetchFile} from './api.js';
import {badge, button, choice, dialog, el, field, form, localTime} from './dom.js';

const states = {active: ['active', 'good'], not_started: ['not started', 'warn'], expired: ['expired'], used_up: ['used up']};
const statuses = [['302', '302, temporary'], ['301', '301, permanent'], ['307', '307, temporary'], ['308', '308, permanent']];

export const pathOf = (link) => `links/${encodeURIComponent(link.short_code)}`;
export const stateBadge = (link) => badge(...states[link.state]);

export function optionFields(link) {
  return [
    field('Title', {name: 'title', value: link.title}),
    field('Tags, with commas between', {name: 'tags', value: (link.tags || []).join(', ')}),
    field('Starts', {name: 'starts_at', type: 'datetime-local', step: 1, value: localTime.text(link.starts_at)}),
    field('Expires', {name: 'expires_at', type: 'datetime-local', step: 1, value: localTime.text(link.expires_at)}),
    field('Most visits', {name: 'max_visits', type: 'number', min: 1, value: link.max_visits, placeholder: 'No limit'}),
    choice('Redirect', 'status', statuses, String(link.status)),
    el('label.check', el('input', {name: 'forward_query', type: 'checkbox', checked: link.forward_query !== false}),
        'Pass the visitor’s query on'),
  ];
}

export const urlField = (url) => field('Long URL',
    {name: 'url', inputmode: 'url', required: true, value: url, placeholder: 'https://example.com/a/long/address'},
    'label.grow');

export function bodyOf(values) {
  const url = values.url.trim();
  return {
    ...values,
    url: /^[\w.-]+\.\w+(\/|$)/.test(url) ? `https://${url}` : url,
    starts_at: localTime.seconds(values.starts_at),
    expires_at: localTime.seconds(values.expires_at),
    forward_query: 'forward_query' in values,
  };
}

export function editLink(link, onSaved) {
  dialog(`Edit ${link.short_code}`, (close) => form(async (values) => {
    const body = bodyOf(values);
    // A field cannot hold a title's line breaks.
    if (body.title === (link.title || '').replace(/[\r\n]/g, '')) delete body.title;
    await call(pathOf(link), {method: 'PATCH', body});
    close();
    await onSaved();
  }, urlField(link.long_url), el('div.fields', optionFields(link)),
  el('div.row', el('button.primary', 'Save'), button('Cancel', close))));
}

export async function showQr(link) {
  const source = await fetchFile(`${pathOf(link)}/qr`, {format: 'svg'});
  const save = (format) => download(`${pathOf(link)}/qr`, {format, size: 1024}, `${link.short_code}.${format}`);
  dialog(link.short_url, (close) => [
    el('img.qr', {src: source, alt: `QR code of ${link.short_url}`}),
    el('div.row', button('Close', close), button('Save PNG', () => save('png')), button('Save SVG', () => save('svg'))),
  ]);
}
