import {auditPage, tokensPage} from './access.js';
import {call, session} from './api.js';
import {cachePage} from './cache.js';
import {consumerPage, consumersPage} from './consumers.js';
import {el, fill} from './dom.js';
import {gatewayPage, overviewPage} from './fleet.js';
import {button, field, form} from './forms.js';
import {limitsPage, zonePage} from './limits.js';
import {linkPage} from './link.js';
import {importPage} from './link_import.js';
import {linksPage} from './links.js';
import {live} from './live.js';
import {roomsPage} from './rooms.js';
import {salePage, salesPage} from './sales.js';

/**
 * @typedef {{name: string, role: string}} Caller
 * @typedef {{places: string[], title: string, roles?: string[], list: () => HTMLElement,
 *            one?: (name: string) => HTMLElement}} Section `roles` are those that may use it besides "all".
 */

/** @type {Section[]} */
const sections = [
  {places: ['', 'gateways'], title: 'Overview', list: overviewPage, one: gatewayPage},
  {places: ['limits'], title: 'Limits', roles: ['read', 'limits'], list: limitsPage, one: zonePage},
  {places: ['consumers'], title: 'Consumers', roles: ['read', 'consumers'], list: consumersPage, one: consumerPage},
  {places: ['links'], title: 'Links', roles: ['read', 'links'], list: linksPage, one: linkPage},
  {places: ['import'], title: 'Import', roles: ['links'], list: importPage},
  {places: ['sales'], title: 'Sales', roles: ['read', 'sales'], list: salesPage, one: salePage},
  {places: ['rooms'], title: 'Rooms', roles: ['read', 'rooms'], list: roomsPage},
  {places: ['cache'], title: 'Cache', roles: ['read', 'cache'], list: cachePage},
  {places: ['tokens'], title: 'Tokens', roles: [], list: tokensPage},
  {places: ['audit'], title: 'Audit log', roles: ['read'], list: auditPage},
];

const app = /** @type {HTMLElement} */ (document.getElementById('app'));
/** @type {Caller | null} */
let caller = null;

const brand = () => el('div.brand', el('img', {src: 'icon.svg', alt: ''}), 'Sluice');

function showSignIn() {
  /** @type {import('./forms.js').Submit} */
  const signIn = async ({token}) => {
    caller = await call('whoami', {token: token.trim()});
    session.begin(token.trim());
    show();
  };
  fill(app, el('main.card.stack.sign-in', brand(), el('h1', 'Sign in'),
      form(signIn, field('Admin token', {name: 'token', type: 'password', required: true, autocomplete: 'current-password'}),
          el('button.primary', 'Sign in')),
      el('p.quiet', 'Use your own token, or the one in ', el('code', 'data/admin-token'), ' or ', el('code', 'admin_token'), '.')));
  app.querySelectorAll('input')[0].focus();
}

// A reloaded tab has its token, but must ask whose it is.
function resumeSession() {
  const view = live(2000, () => call('whoami'), (/** @type {Caller} */ known) => {
    caller = known;
    show();
    return null;
  });
  fill(app, el('main.card.stack.sign-in', brand(), view.node, button('Sign out', session.end)));
}

/** @param {string} text An address that was typed by hand may have a lone percent sign. */
function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch (malformed) {
    return text;
  }
}

function show() {
  for (const open of document.querySelectorAll('dialog')) open.close();
  if (!session.token()) return showSignIn();
  if (!caller) return resumeSession();
  const {name, role} = caller;
  const allowed = sections.filter(({roles}) => role === 'all' || !roles || roles.includes(role));
  const [place, argument] = location.hash.slice(2).split('?')[0].split('/');
  const asked = allowed.find(({places}) => places.includes(place));
  const current = asked || allowed[0];
  const links = allowed.map((section) =>
    el('a', {'href': `#/${section.places[0]}`, 'aria-current': section === current && 'page'}, section.title));
  document.title = `${current.title} · Sluice`;
  document.body.dataset.role = role;
  fill(app, el('div.shell',
      el('aside.side', el('div', brand(), el('nav', links), el('div.row', el('span.quiet.wrap', name), button('Sign out', session.end, '.small')))),
      el('main', asked && argument && asked.one ? asked.one(decoded(argument)) : current.list())));
  app.querySelectorAll('h1')[0].focus();
}

addEventListener('hashchange', show);
addEventListener('signed-out', show);
show();
