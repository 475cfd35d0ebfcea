import {explain} from './advice.js';
import {labelOf, Refusal, saveAs, upload} from './api.js';
import {el, fill} from './dom.js';
import {count, timeZone} from './format.js';
import {button, choice, field, form} from './forms.js';
import {card, clipped, heading, table, tile} from './parts.js';

/**
 * @typedef {{row: number, result: string, short_code?: string, error: string, msg: string}} Row
 * @typedef {{name: string, field: string, sample: string}} Column
 * @typedef {{dry_run: boolean, created: number, unchanged: number, failed: number, stopped: string | null, rows: Row[],
 *            columns: Column[], column_doubt: string | null, ignored_domains: string[]}} Result
 */

const SHOWN_FAILURES = 200;
const SAMPLE_BYTES = 1 << 20;
const dateOrders = [['', 'Report them'], ['dmy', 'Day first'], ['mdy', 'Month first'], ['ymd', 'Year first']];
const meanings = Object.entries({
  '': 'Not used', 'url': 'Long URL', 'code': 'Custom code', 'link': 'Short URL', 'other_links': 'Further short URLs',
  'aliases': 'Earlier codes', 'domain': 'Domain', 'title': 'Title', 'tags': 'Tags', 'created': 'Created', 'clicks': 'Clicks',
  'starts_at': 'Starts', 'expires_at': 'Expires', 'max_visits': 'Most visits', 'status': 'Redirect',
  'forward_query': 'Pass the query on', 'fallback_url': 'Once expired, go to', 'rules': 'Rules', 'variants': 'A/B targets',
  'password': 'Password', 'password_hash': 'Exported password', 'state': 'Active or deleted',
});

/** @returns {(text: string) => number} Counts the lines of a text that only grows. */
function lineCounter() {
  let [lines, position] = [0, 0];
  return (text) => {
    for (let at; (at = text.indexOf('\n', position)) >= 0; position = at + 1) lines++;
    return lines;
  };
}

/** @param {Row} row */
const causeOf = ({msg, error}) => explain(new Refusal(msg, error), new Map(meanings)).text;

/** @param {Row[]} failures */
function downloadFailures(failures) {
  /** @param {string} text A spreadsheet must not take a cell for a formula. */
  const cell = (text) => `"${text.replace(/^\s*[=+\-@]/, '\'$&').replace(/"/g, '""')}"`;
  const lines = failures.map((row) => `${row.row},${cell(row.short_code || '')},${cell(causeOf(row))}\r\n`);
  saveAs(URL.createObjectURL(new Blob(['\uFEFFRow,Code,Why\r\n', ...lines], {type: 'text/csv'})), 'failed-rows.csv');
}

/** @param {Result} result */
function report(result) {
  const failures = result.rows.filter((row) => row.result === 'failed');
  return [
    el('h2', result.dry_run ? 'Checked, and nothing was changed' : 'Imported'),
    result.stopped && el('p.problem', `It stopped early: ${result.stopped}`),
    result.column_doubt && el('p.problem', `Look at how the columns are read, and then import: ${result.column_doubt}.`),
    el('div.tiles', tile(result.dry_run ? 'To be created' : 'Created', count(result.created)),
        tile('Already there', count(result.unchanged)), tile('Failed', count(result.failed))),
    result.ignored_domains.length > 0 && el('p.quiet.wrap', `Links of ${result.ignored_domains.join(', ')} go to the default domain. `,
        'To keep a domain’s codes apart, name it in ', el('code', 'shortlink_domains'), '.'),
    failures.length > 0 && card('Rows that failed',
        el('div', button(`Download all ${count(failures.length)}`, () => downloadFailures(failures))),
        table(failures.slice(0, SHOWN_FAILURES), ({row}) => String(row), [
          ['Row', ({row}) => row],
          ['Why', (row) => [row.short_code && clipped(row.short_code), el('span.wrap', causeOf(row))], '.wide'],
        ])),
  ];
}

/** @param {Column[]} columns */
const columnChoices = (columns) => [
  el('h2', 'How the columns are read'),
  el('div.fields', columns.map(({name, field: meaning, sample}, at) =>
    el('div.column', choice(name || `Column ${at + 1}`, 'column', meanings, meaning), clipped(sample)))),
];

export function importPage() {
  const [mapping, outcome] = [el('div.stack'), el('div.stack', {role: 'status'})];
  const forget = () => [mapping, outcome].forEach((node) => fill(node));

  /** @type {(file: File, query: import('./api.js').Query) => Promise<Result>} */
  async function send(file, query) {
    const [label, bar] = [el('p', 'Sending…'), el('progress', {'aria-label': 'Progress'})];
    fill(outcome, card('', label, bar));
    const start = await file.slice(0, SAMPLE_BYTES).text();
    const expectedRows = Math.max(1, lineCounter()(start) * file.size / Math.min(file.size, SAMPLE_BYTES) || 1);
    const countRows = lineCounter();
    return upload('link-import', query, file, {
      onSent: (share) => bar.setAttribute('value', String(share / 5)),
      onReceived(text) {
        const rows = countRows(text);
        bar.setAttribute('value', String(Math.min(1, 0.2 + 0.8 * rows / expectedRows)));
        fill(label, `${count(rows)} rows done…`);
      },
    });
  }

  /** @type {import('./forms.js').Submit} */
  async function run({dates, timezone}, node, submitter) {
    const given = new FormData(node);
    const file = /** @type {File} */ (given.get('file'));
    const query = {dates, timezone, columns: given.getAll('column').join(','), dry_run: submitter !== 'Import'};
    try {
      const result = await send(file, query).catch((error) =>
        labelOf(error) === 'unclear_columns' ? send(file, {...query, dry_run: true}) : Promise.reject(error));
      fill(mapping, columnChoices(result.columns));
      fill(outcome, report(result));
    } catch (error) {
      fill(outcome);
      if (error instanceof Refusal) throw error;
      // A browser refuses to read a file that has changed since it was chosen.
      node.querySelectorAll('input')[0].value = '';
      throw new Refusal('The file has changed since you chose it. Choose it again.', '', 'file');
    }
  }

  return el('div.stack', heading('Import links'), card('',
      el('p.quiet', 'Choose a CSV file from Sluice, Shlink, YOURLS, Dub, Bitly, Short.io or Rebrandly, or your own. ',
          'Codes, dates and click totals are kept. No link is overwritten, and it is safe to import a file again.'),
      form(run,
          el('div.fields', field('File', {name: 'file', type: 'file', accept: '.csv,.tsv,.txt', required: true, onchange: forget}),
              choice('Dates such as 03/04/2024', 'dates', dateOrders, ''),
              choice('Times that name no zone are in', 'timezone', [...new Set([timeZone, 'UTC'])].map((zone) => [zone]), timeZone)),
          mapping,
          el('div.row', el('button', 'Check first'), el('button.primary', 'Import')))), outcome);
}
