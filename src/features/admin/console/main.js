import {call, session} from './api.js';
import {cachePage} from './cache.js';
import {consumerPage, consumersPage} from './consumers.js';
import {button, el, field, fill, form} from './dom.js';
import {limitsPage} from './limits.js';
import {linkPage} from './link.js';
import {importPage} from './link_import.js';
import {linksPage} from './links.js';
import {overviewPage} from './overview.js';
import {salePage, salesPage} from './sales.js';

const app = document.getElementById('app');

// Each has its place after "#/", its title, and what makes its page from the rest of the address.
const sections = [
  ['', 'Overview', overviewPage],
  ['limits', 'Limits', limitsPage],
  ['consumers', 'Consumers', (name) => name ? consumerPage(name) : consumersPage()],
  ['links', 'Links', (code) => code ? linkPage(code) : linksPage()],
  ['import', 'Import', importPage],
  ['sales', 'Sales', (id) => id ? salePage(id) : salesPage()],
  ['cache', 'Cache', cachePage],
];

const brand = () => el('div.brand', el('img', {src: 'icon.svg', alt: ''}), 'Sluice');

function showSignIn() {
  const signIn = async ({token}) => {
    await call('status', {token: token.trim()});
    session.begin(token.trim());
    show();
  };
  fill(app, el('main.card.stack.sign-in', brand(), el('h1', 'Sign in'),
      form(signIn,
          field('Admin token', {name: 'token', type: 'password', required: true, autocomplete: 'current-password'}),
          el('button.primary', 'Sign in')),
      el('p.quiet', 'It is in ', el('code', 'data/admin-token'), ', unless ', el('code', 'admin_token'), ' sets it.')));
  app.querySelector('input').focus();
}

function show() {
  for (const open of document.querySelectorAll('dialog')) open.close();
  if (!session.token()) return showSignIn();
  const [place = '', argument = ''] = location.hash.slice(2).split('/');
  const current = sections.find(([name]) => name === place) || sections[0];
  const links = sections.map((section) =>
    el('a', {'href': `#/${section[0]}`, 'aria-current': section === current && 'page'}, section[1]));
  document.title = `${current[1]} · Sluice`;
  fill(app, el('div.shell',
      el('aside.side', el('div', brand(), el('nav', links), button('Sign out', session.end, '.small'))),
      el('main', current[2](decodeURIComponent(argument)))));
  app.querySelector('h1').focus();
}

addEventListener('hashchange', show);
addEventListener('signed-out', show);
show();
