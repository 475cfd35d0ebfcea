import {upload} from './api.js';
import {card, choice, count, el, field, fill, form, heading, table, tile} from './dom.js';

const SHOWN_FAILURES = 200;
const dateOrders = [['', 'Report them'], ['dmy', 'Day first'], ['mdy', 'Month first'], ['ymd', 'Year first']];

/** Counts the lines of a text that only grows. */
function lineCounter() {
  let [lines, position] = [0, 0];
  return (text) => {
    for (let at; (at = text.indexOf('\n', position)) >= 0; position = at + 1) lines++;
    return lines;
  };
}

function report(result) {
  const failures = result.rows.filter((row) => row.result === 'failed');
  return [
    el('h2', result.dry_run ? 'Checked, and nothing was changed' : 'Imported'),
    result.stopped && el('p.problem', `It stopped early: ${result.stopped}`),
    el('div.tiles', tile(result.dry_run ? 'To be created' : 'Created', count(result.created)),
        tile('Already there', count(result.unchanged)), tile('Failed', count(result.failed))),
    result.ignored_columns.length > 0 && el('p.quiet', `Columns that were not used: ${result.ignored_columns.join(', ')}`),
    failures.length > 0 && card('Rows that failed', table([
      ['Row', ({row}) => row], ['Code', (row) => row.short_code], ['Why', ({msg}) => el('span.wrap', msg), '.wide'],
    ], failures.slice(0, SHOWN_FAILURES)),
    failures.length > SHOWN_FAILURES && el('p.quiet', `And ${count(failures.length - SHOWN_FAILURES)} more.`)),
  ];
}

export function importPage() {
  const outcome = el('div.stack', {role: 'status'});
  let dryRun = true;

  async function run({file, dates}) {
    const [label, bar] = [el('p', 'Sending…'), el('progress', {'aria-label': 'Progress'})];
    fill(outcome, card(null, label, bar));
    const start = await file.slice(0, 1 << 20).text();
    const expectedRows = Math.max(1, lineCounter()(start) * file.size / Math.min(file.size, 1 << 20) || 1);
    const countRows = lineCounter();
    const onSent = (share) => bar.value = share / 5;
    const onReceived = (text) => {
      const rows = countRows(text);
      bar.value = Math.min(1, 0.2 + 0.8 * rows / expectedRows);
      fill(label, `${count(rows)} rows done…`);
    };
    try {
      fill(outcome, report(await upload('link-import', {dry_run: dryRun, dates}, file, {onSent, onReceived})));
    } catch (error) {
      fill(outcome);
      throw error;
    }
  }

  return el('div.stack', heading('Import links'),
      card(null,
          el('p.quiet', 'A CSV file from Sluice, Shlink, YOURLS, Dub or Bitly, or your own with a ', el('code', 'url'),
              ' column. Codes, dates and click totals are kept, and no link is overwritten.'),
          form(run,
              el('div.fields',
                  field('File', {name: 'file', type: 'file', accept: '.csv,.tsv,.txt', required: true}),
                  choice('Dates such as 03/04/2024', 'dates', dateOrders, '')),
              el('div.row',
                  el('button', {onclick: () => dryRun = true}, 'Check first'),
                  el('button.primary', {onclick: () => dryRun = false}, 'Import')))),
      outcome);
}
