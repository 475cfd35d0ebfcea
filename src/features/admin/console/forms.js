// Buttons, fields and forms. Each runs one action at a time, and shows a refusal beside its cause.

import {explain} from './advice.js';
import {Refusal} from './api.js';
import {el} from './dom.js';
import {dialog, toast} from './parts.js';

/**
 * @typedef {import('./dom.js').Child} Child
 * @typedef {Record<string, string>} Values
 * @typedef {(values: Values, form: HTMLFormElement, submitter: string) => any} Submit
 */

// The second click of a double click would repeat an action that has ended already, or hit whatever took its place.
addEventListener('click', (event) => {
  if (event.detail < 2 || !(event.target instanceof Element) || !event.target.closest('button:not(.repeats), a')) return;
  event.preventDefault();
  event.stopPropagation();
}, true);

/**
 * The control is not disabled meanwhile, which would lose the keyboard's focus.
 * @type {(control: HTMLElement, action: () => unknown, onFailure: (error: unknown) => void) => Promise<void>}
 */
async function whileBusy(control, action, onFailure) {
  if (control.hasAttribute('aria-busy')) return;
  control.setAttribute('aria-busy', 'true');
  try {
    await action();
  } catch (error) {
    onFailure(error);
  }
  control.removeAttribute('aria-busy');
}

/**
 * @param {string} text
 * @param {() => unknown} action
 * @param {string} [classes] The class "changes" hides a control from a read-only token.
 * @param {string} [key] A button whose text changes needs this to keep the focus.
 */
export function button(text, action, classes = '', key = text) {
  /** @param {{currentTarget: HTMLElement}} event */
  const onclick = ({currentTarget}) => whileBusy(currentTarget, action, (error) => toast(explain(error).text, true));
  return el(`button${classes}`, {'type': 'button', 'data-key': key, onclick}, text);
}

/** @type {(label: string, attributes: import('./dom.js').Attributes, spec?: string) => HTMLElement} */
export const field = (label, attributes, spec = 'label') => el(spec, label, el('input', attributes));
/** @type {(label: string, name: string, checked: boolean) => HTMLElement} */
export const checkbox = (label, name, checked) => el('label.check', el('input', {name, type: 'checkbox', checked}), label);
/** @type {(label: string, name: string, value: number | null, min: number) => HTMLElement} */
export const numberField = (label, name, value, min) => field(label, {name, type: 'number', min, value, required: true});
/** @type {(label: string, name: string) => HTMLElement} A name is part of a path in the API. */
export const nameField = (label, name) => field(label, {name, required: true, autocapitalize: 'off'});

/** @type {(label: string, name: string, options: string[][], chosen: string) => HTMLElement} */
export function choice(label, name, options, chosen) {
  const items = options.map(([value, text = value]) => el('option', {value, selected: value === chosen}, text));
  return el('label', label, el('select', {name}, items));
}

/** @type {(seconds: number | null | undefined) => string} The text of a time's field. */
export function timeText(seconds) {
  if (!seconds) return '';
  const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
  return new Date((seconds - offset) * 1000).toISOString().slice(0, 19).replace(/:00$/, '');
}

/** @type {(label: string, name: string, seconds?: number | null) => HTMLElement} */
export const timeField = (label, name, seconds) => field(label, {name, type: 'datetime-local', step: 1, value: timeText(seconds)});

/**
 * Turns the texts of the named fields into Unix seconds, where the values have them.
 * @type {(values: Record<string, unknown>, ...names: string[]) => Record<string, unknown>}
 */
export function withTimes(values, ...names) {
  const read = {...values};
  for (const name of names.filter((each) => each in values)) {
    const text = String(values[name]);
    if (text && !(/^\d{4}-/.test(text) && Date.parse(text) > 0)) throw new Refusal('Give a year from 1970 to 9999.', '', name);
    read[name] = text ? Math.floor(Date.parse(text) / 1000) : null;
  }
  return read;
}

/** @type {(values: Values, name: string) => string} */
export function readName(values, name) {
  const text = values[name].trim().replace(/\/+$/, '').trim();
  if (/^\.*$|\//.test(text)) throw new Refusal('Give a name with a letter or a digit in it, and with no slash.', '', name);
  return text;
}

/** @type {(node: HTMLFormElement) => (HTMLInputElement | HTMLSelectElement)[]} */
const controlsOf = (node) => [...node.querySelectorAll('input'), ...node.querySelectorAll('select')];

/** @type {(node: HTMLFormElement, error: unknown) => void} */
function showRefusal(node, error) {
  const labels = new Map(controlsOf(node).map((control) => {
    const label = control.closest('label');
    return [control.name, (label && label.firstChild && label.firstChild.nodeValue) || control.name];
  }));
  const {field: name, text} = explain(error, labels);
  const message = el('span.problem', {role: 'alert', id: 'refusal'}, text);
  const control = controlsOf(node).find((each) => name && each.name === name);
  const place = control ? control.closest('label') : node.querySelector(`[data-field="${CSS.escape(name)}"]`);
  const folded = place && place.closest('details');
  if (folded) folded.open = true;
  (place || node).append(message);
  if (control) {
    control.setAttribute('aria-invalid', 'true');
    control.setAttribute('aria-describedby', message.id);
    control.focus();
  }
  message.scrollIntoView({block: 'nearest'});
}

/** @param {HTMLFormElement} node */
function clearRefusal(node) {
  for (const message of node.querySelectorAll('#refusal')) message.remove();
  for (const control of controlsOf(node)) {
    for (const name of ['aria-invalid', 'aria-describedby']) control.removeAttribute(name);
  }
}

/** @type {(submit: Submit, ...children: Child[]) => HTMLElement} */
export function form(submit, ...children) {
  /** @param {SubmitEvent} event */
  const onsubmit = (event) => {
    event.preventDefault();
    const node = /** @type {HTMLFormElement} */ (event.currentTarget);
    const values = /** @type {Values} */ (Object.fromEntries(new FormData(node)));
    const submitter = (event.submitter && event.submitter.textContent) || '';
    clearRefusal(node);
    whileBusy(node, () => submit(values, node, submitter), (error) => showRefusal(node, error));
  };
  /** @param {{currentTarget: HTMLFormElement}} event */
  const oninput = ({currentTarget}) => clearRefusal(currentTarget);
  return el('form.stack', {onsubmit, oninput}, children);
}

/** @type {(title: string, verb: string, fields: Child, save: Submit) => void} Opens a form in a dialog. */
export function ask(title, verb, fields, save) {
  dialog(title, (close) => form(async (...given) => {
    await save(...given);
    close();
  }, el('div.fields', fields), el('div.row', el('button.primary', verb), button('Cancel', close))));
}

/** @type {(title: string, consequence: string, verb: string, action: () => unknown) => void} */
export function confirmAction(title, consequence, verb, action) {
  dialog(title, (close) => form(async () => {
    await action();
    close();
  }, el('p', consequence), el('div.row', button('Cancel', close), el('button.danger', verb))));
}

/** @param {string} text */
export async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
    return toast('Copied');
  }
  // Browsers offer the clipboard only to pages on HTTPS or localhost.
  /** @param {{target: HTMLInputElement}} event */
  const onfocus = ({target}) => target.select();
  dialog('Copy this', (close) => [field('Text', {value: text, readonly: true, onfocus}), button('Close', close)]);
}

/** @type {(title: string, secret: string) => void} */
export function showSecret(title, secret) {
  dialog(title, (close) => [
    el('p', 'Copy it now. It is never shown again.'),
    el('p', el('code', secret)),
    el('div.row', button('Copy', () => copy(secret), '.primary'), button('Done', close)),
  ]);
}
