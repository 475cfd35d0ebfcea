import {call, download} from './api.js';
import {el, fill} from './dom.js';
import {count, counted, day} from './format.js';
import {ask, button, choice, confirmAction, copy, field, form} from './forms.js';
import {bodyOf, optionFields, pathOf, showQr, stateBadge, urlField} from './link_form.js';
import {live, paging, recall, searchField} from './live.js';
import {badge, card, clipped, empty, heading, notSetUp, pageLink, table, toast} from './parts.js';

/**
 * @typedef {import('./link_form.js').Link} Link
 * @typedef {{links: Link[], total: number, next_cursor: string | null, domains: string[]}} Page
 */

const PAGE_SIZE = 25;
const MOST_CALLS = 50;

/** @returns {Promise<Page>} A search looks at a bounded number of links in each call, so a page may take several. */
async function loadPage() {
  const address = location.hash;
  const query = {q: recall('q'), limit: PAGE_SIZE, cursor: paging.cursor()};
  /** @type {Page} */
  let page = await call('links', {query});
  for (let calls = 1; calls < MOST_CALLS && page.next_cursor && page.links.length < PAGE_SIZE && location.hash === address; calls++) {
    const more = await call('links', {query: {...query, limit: PAGE_SIZE - page.links.length, cursor: page.next_cursor}});
    page = {...more, links: [...page.links, ...more.links]};
  }
  return page;
}

/** @type {(domainField: HTMLElement, onCreated: () => unknown) => HTMLElement} */
function creationCard(domainField, onCreated) {
  const result = el('div.row', {role: 'status', hidden: true});
  /** @type {import('./forms.js').Submit} */
  const create = async (values, node) => {
    const made = await call('links', {method: 'POST', body: bodyOf(values)});
    const link = {...made, id: made.domain ? `${made.short_code}@${made.domain}` : made.short_code};
    node.reset();
    result.hidden = false;
    fill(result, el('span.grow', pageLink(pathOf(link), link.short_url)),
        button('Copy', () => copy(link.short_url)), button('QR code', () => showQr(link)));
    await onCreated();
  };
  return el('div.changes', card('', form(create,
      el('div.row.ends', urlField('Long URL', 'url', '', 'label.grow'), el('button.primary', 'Shorten')),
      el('details', el('summary', 'More options'), el('div.fields', domainField, optionFields({})))), result));
}

/** @type {(chosen: Set<string>, refresh: () => unknown) => HTMLElement} */
function bulkActions(chosen, refresh) {
  const which = counted(chosen.size, 'link');
  /** @type {(verb: string, body: object) => Promise<void>} */
  const change = async (verb, body) => {
    /** @type {{changed: string[], failed: {id: string, msg: string}[]}} */
    const {changed, failed} = await call('link-bulk', {method: 'POST', body: {...body, ids: [...chosen]}});
    chosen.clear();
    const rest = failed.length > 0 ? `. ${count(failed.length)} failed, such as ${failed[0].id}: ${failed[0].msg}` : '';
    toast(`${verb} ${counted(changed.length, 'link')}${rest}`, failed.length > 0);
    await refresh();
  };
  /** @type {(title: string, name: string) => HTMLElement} */
  const retag = (title, name) => button(title, () => ask(`${title}: ${which}`, 'Save',
      field('Tags, with commas between', {name, required: true}), (values) => change('Changed', values)), '.small');
  const remove = () => confirmAction(`Delete ${which}?`, 'They stop working at once, and their statistics go with them.',
      'Delete links', () => change('Deleted', {delete: true}));
  return el('span.row', `${which} chosen`, retag('Add tags', 'add_tags'), retag('Remove tags', 'remove_tags'),
      button('Delete', remove, '.small.danger'));
}

export function linksPage() {
  /** @type {Set<string>} */
  const chosen = new Set();
  const domainField = el('div', {hidden: true});
  /** @type {(label: string, links: Link[]) => HTMLElement} */
  const selector = (label, links) => el('input', {
    'type': 'checkbox',
    'aria-label': label,
    'checked': links.every(({id}) => chosen.has(id)),
    'onchange': (/** @type {{target: HTMLInputElement}} */ {target}) => {
      for (const {id} of links) chosen[target.checked ? 'add' : 'delete'](id);
      view.redraw();
    },
  });

  /** @param {Page} page */
  function show({links, total, next_cursor: next, domains}) {
    if (domains.length > 0 && domainField.hidden) {
      fill(domainField, choice('Domain', 'domain', [['', 'The default'], ...domains.map((domain) => [domain])], '')).hidden = false;
    }
    // Links that are out of sight must not be changed along with those that are shown.
    for (const id of chosen) if (!links.some((link) => link.id === id)) chosen.delete(id);
    const nothing = next ? empty('No match so far', 'Go on with Next.') : recall('q') ? empty('No link matches', 'Try other words.') :
      empty('No links yet', 'Paste an address above, or ', el('a', {href: '#/import'}, 'import a file'), '.');
    return [
      el('div.row.toolbar', el('span.quiet.grow', `${count(total)} in all`), chosen.size > 0 && bulkActions(chosen, view.refresh)),
      links.length === 0 ? nothing : table(links, ({id}) => id, [
        [selector('Choose all', links), (link) => selector(`Choose ${link.id}`, [link]), '.changes'],
        ['Link', (link) => [
          el('div.wrap', pageLink(pathOf(link), link.id), ' ', link.title, link.tags.map((tag) => [' ', badge(tag)])), clipped(link.long_url),
        ], '.wide'],
        ['State', stateBadge, '.optional'],
        ['Created', (link) => el('span.quiet', day(link.created_at)), '.optional'],
        ['Clicks', (link) => count(link.clicks), '.number'],
        ['', (link) => [button('Copy', () => copy(link.short_url), '.small'), ' ', button('QR', () => showQr(link), '.small')], '.optional'],
      ]),
      paging.buttons(next, view.refresh),
    ];
  }
  /** @type {import('./live.js').View} */
  const view = live(5000, loadPage, show, {links_not_configured: () => notSetUp('Short links are not set up', 'shortlink_redirect')});
  return el('div.stack', heading('Links', button('Export CSV', () => download('link-export', {}, 'links.csv'))),
      creationCard(domainField, view.refresh),
      card('', el('div.row', searchField('Search codes, addresses, titles and tags', view.refresh)), view.node));
}
