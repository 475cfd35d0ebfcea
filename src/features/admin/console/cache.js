import {call, Refusal} from './api.js';
import {el} from './dom.js';
import {partialNotice, readFleet} from './fleet.js';
import {count, sum} from './format.js';
import {button, choice, confirmAction, field, form} from './forms.js';
import {live} from './live.js';
import {card, heading, notSetUp, tile, toast} from './parts.js';

/** @type {(query: Record<string, string>) => Promise<number>} */
const purge = async (query) => (await call('cache', {method: 'DELETE', query})).purged;

function purgeCard() {
  const purgeAll = () => confirmAction('Purge everything?', 'The origin will get every request until the cache fills again.',
      'Purge all', async () => toast(`Purged ${count(await purge({prefix: ''}))}`));
  /** @type {import('./forms.js').Submit} */
  const submit = async ({reach, text}, node) => {
    const wanted = text.trim();
    if (!wanted) throw new Refusal('Give a URL, a key or the start of some keys.', '', 'text');
    const isUrl = reach === 'key' && /^https?:\/\//i.test(wanted);
    // A key may itself look like a URL.
    const purged = await purge({[reach]: wanted}) || (isUrl && await purge({url: wanted}));
    if (!purged) throw new Refusal('Nothing is cached under this, so nothing was purged.', '', 'text');
    node.reset();
    toast(`Purged ${count(purged)}`);
  };
  return el('div.changes', card('Purge', form(submit, el('div.row.ends',
      choice('By', 'reach', [['key', 'URL or key'], ['prefix', 'Start of the key']], 'key'),
      field('URL, key or prefix', {name: 'text', required: true}, 'label.grow'),
      el('button.primary', 'Purge'), button('Everything', purgeAll, '.danger')))));
}

export function cachePage() {
  const purging = purgeCard();
  const view = live(2000, () => Promise.all([call('cache'), readFleet()]), ([{configured}, fleet]) => {
    purging.hidden = !configured;
    if (!configured) return notSetUp('Nothing is cached', 'cache key=$request_uri ttl=1m;');
    const counts = ['hit', 'stale', 'miss', 'bypass'].map((status) => fleet.totals[`cache_requests ${status}`] || 0);
    const share = sum(counts) ? `${Math.round(100 * (counts[0] + counts[1]) / sum(counts))}%` : '–';
    return [
      partialNotice(fleet),
      el('div.tiles', tile('Answered from the cache', share),
          ['Hits', 'Stale', 'Misses', 'Bypassed'].map((label, i) => tile(label, count(counts[i])))),
    ];
  });
  return el('div.stack', heading('Cache'), view.node, purging);
}
