// The parts that every page is made of. Text is only ever added as text nodes.

/**
 * @param {string} spec A tag and its classes, such as "div.card.stack".
 * @param {...any} children Nodes, texts and arrays of them. An object that comes first holds attributes and handlers.
 * @returns {HTMLElement}
 */
export function el(spec, ...children) {
  const [tag, ...classes] = spec.split('.');
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(' ');
  const attributes = children[0] && children[0].constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith('on')) node.addEventListener(name.slice(2), value);
    else if (name === 'style') Object.assign(node.style, value);
    else if (value || value === 0 || value === '') node.setAttribute(name, value === true ? '' : value);
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return node;
}

export const count = (number) => number.toLocaleString();
export const day = (seconds) => new Date(seconds * 1000).toLocaleDateString([], {dateStyle: 'medium'});
export const moment = (seconds) => new Date(seconds * 1000).toLocaleString([], {dateStyle: 'medium', timeStyle: 'short'});

export function duration(seconds) {
  const [size, unit] = [[86400, 'd'], [3600, 'h'], [60, 'min'], [1, 's']].find(([length]) => seconds >= length) || [1, 's'];
  return `${Number((seconds / size).toFixed(1))} ${unit}`;
}

export const heading = (title, ...actions) => el('header.row', el('h1.grow', {tabindex: '-1'}, title), actions);
export const card = (title, ...children) => el('section.card.stack', title && el('h2', title), children);
export const empty = (title, ...advice) => el('p.empty', el('strong', title), advice);
export const problem = () => el('p.problem', {role: 'alert'});
export const badge = (text, tone) => el(`span.badge${tone ? `.${tone}` : ''}`, text);
export const tile = (label, value) => el('div.card.tile', el('span', label), el('strong', value));
export const field = (label, attributes, spec = 'label') => el(spec, label, el('input', attributes));

export function choice(label, name, options, chosen) {
  const items = options.map(([value, text]) => el('option', {value, selected: value === chosen}, text));
  return el('label', label, el('select', {name}, items));
}

/** Each column is a title, a function from a row to its cell, and perhaps classes such as ".number". */
export function table(columns, rows) {
  const head = el('tr', columns.map(([title, , classes = '']) => el(`th${classes}`, {scope: 'col'}, title)));
  const body = rows.map((row) => el('tr', columns.map(([, cell, classes = '']) => el(`td${classes}`, [cell(row)]))));
  return el('table', el('thead', head), el('tbody', body));
}

let toastTimer;
export function toast(text) {
  const node = fill(document.getElementById('toast'), text);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => fill(node), 3500);
}

/** Runs one action at a time for a control. It is not disabled meanwhile, which would lose the keyboard's focus. */
async function whileBusy(control, action, onFailure) {
  if (control.hasAttribute('aria-busy')) return;
  control.setAttribute('aria-busy', 'true');
  try {
    await action();
  } catch (error) {
    onFailure(error.message);
  }
  control.removeAttribute('aria-busy');
}

export function button(text, action, classes = '') {
  const node = el(`button${classes}`, {type: 'button', onclick: () => whileBusy(node, action, toast)}, text);
  return node;
}

/** `submit` is given the fields' values. What it throws is shown in the form. */
export function form(submit, ...children) {
  const fault = problem();
  const onsubmit = (event) => {
    event.preventDefault();
    fill(fault);
    const values = Object.fromEntries(new FormData(node));
    whileBusy(event.submitter || node, () => submit(values, node), (message) => fill(fault, message));
  };
  const node = el('form.stack', {onsubmit}, children, fault);
  return node;
}

/** `content` is given the function that closes the dialog. */
export function dialog(title, content) {
  const node = el('dialog.card', {'aria-label': title, 'onclose': () => node.remove()});
  document.body.append(fill(node, el('div.stack', el('h2', title), content(() => node.close()))));
  node.showModal();
}

export function confirmAction(title, consequence, verb, action) {
  dialog(title, (close) => form(async () => {
    await action();
    close();
  }, el('p', consequence), el('div.row', button('Cancel', close), el('button.danger', verb))));
}

export async function copy(text) {
  if (navigator.clipboard) {
    await navigator.clipboard.writeText(text);
    return toast('Copied');
  }
  // Browsers offer the clipboard only to pages on HTTPS or localhost.
  dialog('Copy this', (close) => [
    field('Text', {value: text, readonly: true, onfocus: (event) => event.target.select()}),
    button('Close', close),
  ]);
}

/** Calls `refresh` now and then for as long as the page is shown, and puts any failure in `fault`. */
export async function poll(page, fault, milliseconds, refresh) {
  for (let first = true; first || page.isConnected; first = false) {
    try {
      if (first || !document.hidden) await refresh();
      fill(fault);
    } catch (error) {
      fill(fault, `${error.message.replace(/\.$/, '')}. Trying again…`);
    }
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
  }
}

/** Between Unix seconds and the text of a datetime-local field. */
export const localTime = {
  text(seconds) {
    if (!seconds) return '';
    const offset = new Date(seconds * 1000).getTimezoneOffset() * 60;
    return new Date((seconds - offset) * 1000).toISOString().slice(0, 19);
  },
  seconds: (text) => text ? Math.floor(new Date(text) / 1000) : null,
};
