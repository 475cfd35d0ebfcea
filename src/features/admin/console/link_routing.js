// The forms for a link's rules and variants.

import {saveChanges} from './api.js';
import {el} from './dom.js';
import {ask, button, field, numberField} from './forms.js';
import {pathOf, urlField} from './link_form.js';

/**
 * @typedef {import('./link_form.js').Link} Link
 * @typedef {Record<string, string>} Entry
 */

/**
 * Edits one of a link's lists, with a group of fields for each entry.
 * @param {Link} link
 * @param {{name: string, title: string, help: string, noun: string, entriesOf: (link: Link) => Entry[],
 *          fieldsFor: (entry: Entry) => HTMLElement[]}} list
 * @param {() => unknown} onSaved
 */
function editList(link, {name, title, help, noun, entriesOf, fieldsFor}, onSaved) {
  /** @param {Entry} entry */
  const group = (entry) => {
    /** @type {HTMLElement} */
    const node = el('fieldset.fields', {'aria-label': noun}, fieldsFor(entry), el('div.row',
        button('Move up', () => node.previousElementSibling && node.after(node.previousElementSibling), '.small'),
        button('Remove', () => node.remove(), '.small.danger')));
    return node;
  };
  const groups = el('div.stack', entriesOf(link).map(group));
  const add = () => groups.appendChild(group({})).querySelectorAll('input')[0].focus();
  const content = el('div.stack.whole', {'data-field': name}, el('p.quiet', help), groups, el('div', button(`Add a ${noun}`, add)));
  ask(title, 'Save', content, () => {
    const entries = [...groups.children].map((node) =>
      Object.fromEntries([...node.querySelectorAll('input')].map((input) => [input.name, input.value])));
    return saveChanges(pathOf(link), 'PATCH', link, (each) => ({[name]: entriesOf(each)}), {[name]: entries}).then(onSaved);
  });
}

/** @type {(link: Link, onSaved: () => unknown) => void} */
export const editRules = (link, onSaved) => editList(link, {
  name: 'rules',
  title: 'Rules',
  noun: 'rule',
  help: 'The first rule whose conditions all fit a visit chooses its target. Leave a condition empty to ignore it.',
  entriesOf: ({rules}) => rules.map(({device, language, country, query, url}) =>
    ({device: device.join(', '), language: language.join(', '), country: country.join(', '), query: query.join('&'), url})),
  fieldsFor: (rule) => [
    field('Devices', {name: 'device', value: rule.device, placeholder: 'ios, android, mobile, desktop'}),
    field('Languages', {name: 'language', value: rule.language, placeholder: 'de, pt-BR'}),
    field('Countries', {name: 'country', value: rule.country, placeholder: 'SE, NO'}),
    field('Query', {name: 'query', value: rule.query, placeholder: 'from=mail'}),
    urlField('Go to', 'url', rule.url),
  ],
}, onSaved);

/** @type {(link: Link, onSaved: () => unknown) => void} */
export const editVariants = (link, onSaved) => editList(link, {
  name: 'variants',
  title: 'A/B targets',
  noun: 'target',
  help: 'Visits that no rule takes are shared among these by weight, in place of the long URL.',
  entriesOf: ({variants}) => variants.map(({url, weight}) => ({url, weight: String(weight)})),
  fieldsFor: ({url, weight = '1'}) => [urlField('Go to', 'url', url), numberField('Weight', 'weight', Number(weight), 0)],
}, onSaved);
