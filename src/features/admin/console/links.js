import {call, download} from './api.js';
import {button, card, copy, count, day, el, empty, field, fill, form, heading, problem, table} from './dom.js';
import {bodyOf, optionFields, pathOf, showQr, stateBadge, urlField} from './link_form.js';

const PAGE_SIZE = 25;

const columns = [
  ['Link', (link) => [
    el('span.clip', el('a', {href: `#/${pathOf(link)}`}, el('strong', link.short_code)), ' ', link.title),
    el('span.quiet.clip', {title: link.long_url}, link.long_url),
  ], '.wide'],
  ['State', stateBadge, '.optional'],
  ['Created', (link) => el('span.quiet', day(link.created_at)), '.optional'],
  ['Clicks', (link) => count(link.clicks), '.number'],
  ['', (link) => [button('Copy', () => copy(link.short_url), '.small'), ' ', button('QR', () => showQr(link), '.small')]],
];

function creationCard(onCreated) {
  const result = el('div.row', {role: 'status', hidden: true});
  const create = async (values, node) => {
    const link = await call('links', {method: 'POST', body: bodyOf(values)});
    node.reset();
    result.hidden = false;
    fill(result, el('a.grow.wrap', {href: `#/${pathOf(link)}`}, el('strong', link.short_url)),
        button('Copy', () => copy(link.short_url)), button('QR code', () => showQr(link)));
    await onCreated();
  };
  return card(null, form(create,
      el('div.row.ends', urlField(''), el('button.primary', 'Shorten')),
      el('details', el('summary', 'More options'), el('div.fields',
          field('Custom code', {name: 'custom_code', placeholder: 'Made for you'}), optionFields({})))), result);
}

export function linksPage() {
  const [fault, list, total] = [problem(), el('div', empty('Loading…')), el('span.quiet')];
  const more = button('Show more', () => load(cursor));
  more.hidden = true;
  let [links, cursor, latest, typing] = [[], null, 0, null];

  // A search looks at a bounded number of links in each call, so it may take several to fill a page.
  async function load(from) {
    const mine = ++latest;
    const wanted = (from ? links.length : 0) + PAGE_SIZE;
    try {
      do {
        const found = await call('links', {query: {q: search.value, cursor: from, limit: PAGE_SIZE}});
        if (mine !== latest || !page.isConnected) return;
        links = from ? [...links, ...found.links] : found.links;
        from = cursor = found.next_cursor;
        const nothing = cursor ? ['Searching…'] : search.value ? ['No link matches', 'Try other words.'] :
          ['No links yet', 'Paste an address above, or ', el('a', {href: '#/import'}, 'import a file'), '.'];
        fill(list, links.length ? table(columns, links) : empty(...nothing));
        fill(total, `${count(found.total)} in all`);
        fill(fault);
      } while (cursor && links.length < wanted);
      more.hidden = !cursor;
    } catch (error) {
      if (error.label !== 'links_not_configured') return fill(fault, error.message);
      fill(page, heading('Links'), card(null, empty('Short links are not set up',
          'Add a location with ', el('code', 'shortlink_redirect'), ' and reload.')));
    }
  }

  const oninput = () => {
    clearTimeout(typing);
    typing = setTimeout(() => load(null), 200);
  };
  const search = el('input.grow', {'type': 'search', 'aria-label': 'Search', 'placeholder': 'Search codes, addresses, titles and tags', oninput});
  const page = el('div.stack',
      heading('Links', button('Export CSV', () => download('link-export', {}, 'links.csv'))),
      creationCard(() => load(null)),
      card(null, el('div.row', search, total), fault, list, more));
  load(null);
  return page;
}
