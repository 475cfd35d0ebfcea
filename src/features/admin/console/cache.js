import {call} from './api.js';
import {
  button, card, choice, confirmAction, count, el, empty, field, fill, form, heading, poll, problem, tile, toast,
} from './dom.js';

async function purge(query) {
  const {purged} = await call('cache', {method: 'DELETE', query});
  toast(`Purged ${count(purged)} on every gateway`);
}

function purgeCard() {
  const purgeAll = () => confirmAction('Purge everything?', 'The origin will get every request until the cache fills again.',
      'Purge all', () => purge({prefix: ''}));
  return card('Purge', form(({reach, text}) => purge({[reach]: text}), el('div.row.ends',
      choice('By', 'reach', [['key', 'Key'], ['prefix', 'Prefix']], 'key'),
      field('Key or prefix', {name: 'text', required: true}, 'label.grow'),
      el('button.primary', 'Purge'), button('Everything', purgeAll, '.danger'))));
}

export function cachePage() {
  const [fault, totals, purging] = [problem(), el('div.stack'), purgeCard()];
  const page = el('div.stack', heading('Cache'), fault, totals, purging);
  poll(page, fault, 2000, async () => {
    const {configured, hit, stale, miss, bypass} = await call('cache');
    const all = hit + stale + miss + bypass;
    purging.hidden = !configured;
    fill(totals, configured ?
      el('div.tiles', tile('Answered from the cache', all ? `${Math.round(100 * (hit + stale) / all)}%` : '–'),
          tile('Hits', count(hit)), tile('Stale', count(stale)), tile('Misses', count(miss)), tile('Bypassed', count(bypass))) :
      card(null, empty('Nothing is cached', 'Add ', el('code', 'cache key=$request_uri ttl=1m;'), ' to a location and reload.')));
  });
  return page;
}
