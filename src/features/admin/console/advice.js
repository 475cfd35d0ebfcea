// Puts the API's refusals into a form's own words.

import {Refusal} from './api.js';

/** @type {Record<string, [string, string]>} Each of the API's labels has the field at fault, and what to do. */
const advice = {
  ambiguous_date: ['dates', 'This date can be read in two ways. Choose what comes first in dates.'],
  bad_window: ['ends_at', 'The end must be after the start. Choose a later time.'],
  changed_meanwhile: ['', 'Someone else has changed this since you opened it. Cancel, look again, and then edit it.'],
  code_taken: ['custom_code', 'Another link has this code. Choose a different one.'],
  code_unreachable: ['custom_code', 'The site uses this path for something else, or codes cannot look like this. Choose another.'],
  consumer_exists: ['name', 'A consumer has this name already. Choose another.'],
  link_not_found: ['', 'This link has been deleted.'],
  no_url_column: ['', 'Choose which column holds the long URL.'],
  repeated_column: ['', 'Two columns are read as the same thing. Change one of them.'],
  role_forbids: ['', 'Your token’s role does not allow this.'],
  sale_exists: ['id', 'There is already a sale with this id. Choose another.'],
  sale_not_found: ['', 'This sale has been deleted.'],
  token_exists: ['name', 'A token has this name already. Choose another.'],
  too_few_replicas: ['min_replicas', 'Redis has fewer replicas than this, so every claim would fail. Lower it, or add a replica.'],
  total_too_low: ['total', 'More than this is held or sold already. Give a higher total.'],
  url_not_cached: ['text', 'No cache key was found for this URL. If a script makes the key, give the key itself.'],
};

/** @type {(text: string) => string} */
const sentence = (text) => text.replace(/^./, (first) => first.toUpperCase()).replace(/([^.?])$/, '$1.');

/**
 * @param {unknown} error
 * @param {Map<string, string>} [labels] The form's labels, by the names of their fields.
 * @returns {{field: string, text: string}}
 */
export function explain(error, labels = new Map()) {
  if (!(error instanceof Refusal)) return {field: '', text: sentence(error instanceof Error ? error.message : 'It failed')};
  if (error.label in advice) return {field: error.field || advice[error.label][0], text: advice[error.label][1]};

  // The API's messages start with the name of the field at fault.
  const [, named = ''] = /^(?:invalid |a )?(\w+)/.exec(error.message.replace('custom code', 'custom_code')) || [];
  const field = error.field || [named, `${named}s`].find((name) => labels.has(name)) || '';
  const text = error.message
      .replace(/invalid \w+ format$/, 'that is not a web address. Write it as example.com/page')
      .replace(/\w+ parameter is required$/, 'an address is needed')
      .replace(/must be Unix seconds.*/, 'must be a time from 1970 to 9999')
      .replace(/^\w+|\b[a-z]+(_[a-z]+)+\b/g, (name) => labels.has(name) ? `“${labels.get(name)}”` : name);
  return {field, text: sentence(text)};
}
