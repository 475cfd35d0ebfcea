// Calls to the admin API. The token is kept for this tab only.

const STORAGE_KEY = 'sluice-token';
const READ_TIMEOUT = 4000;
const CHANGE_TIMEOUT = 30000;

/**
 * @typedef {Record<string, string | number | boolean | null | undefined>} Query
 * @typedef {{method?: string, query?: Query, body?: object, headers?: Record<string, string>, token?: string,
 *            isLong?: boolean}} Options
 */

export const session = {
  token: () => sessionStorage.getItem(STORAGE_KEY) || '',
  /** @param {string} token */
  begin: (token) => sessionStorage.setItem(STORAGE_KEY, token),
  end() {
    sessionStorage.removeItem(STORAGE_KEY);
    dispatchEvent(new Event('signed-out'));
  },
};

/** A failure that can be shown to the operator. */
export class Refusal extends Error {
  /**
   * @param {string} message
   * @param {string} [label] The API's label for it.
   * @param {string} [field] The name of the form's field that is at fault.
   */
  constructor(message, label = '', field = '') {
    super(message);
    this.label = label;
    this.field = field;
  }
}

/** @param {unknown} error */
export const labelOf = (error) => error instanceof Refusal ? error.label : '';

/** @type {(status: number, text: string) => Refusal} */
function failure(status, text) {
  if (status === 401) {
    if (session.token()) session.end();
    return new Refusal('That is not an admin token.');
  }
  try {
    const {msg, error} = JSON.parse(text);
    return new Refusal(msg, error);
  } catch (notJson) {
    return new Refusal(`The gateway answered with status ${status}.`);
  }
}

/** @type {(path: string, query: Query) => string} */
function urlOf(path, query) {
  const given = Object.entries(query).filter(([name, value]) => value || (name === 'prefix' && value === ''));
  return `api/${path}?${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @type {(path: string, options?: Options) => Promise<Blob>} */
async function send(path, {method = 'GET', query = {}, body, headers = {}, token = session.token(), isLong} = {}) {
  const abort = new AbortController();
  const timer = isLong ? undefined : setTimeout(() => abort.abort(), method === 'GET' ? READ_TIMEOUT : CHANGE_TIMEOUT);
  let reply, content;
  try {
    reply = await fetch(urlOf(path, query), {
      method,
      headers: {...headers, 'Authorization': `Bearer ${token.replace(/[^ -~]/g, '?')}`, 'Content-Type': 'application/json'},
      body: body && JSON.stringify(body),
      signal: abort.signal,
    });
    content = await reply.blob();
  } catch (error) {
    const cause = abort.signal.aborted ? 'The gateway does not answer.' : 'The gateway cannot be reached.';
    throw new Refusal(method === 'GET' ? cause : `${cause} The change may have been made all the same.`);
  } finally {
    clearTimeout(timer);
  }
  if (!reply.ok) throw failure(reply.status, await content.text());
  return content;
}

/** @type {(path: string, options?: Options) => Promise<any>} Gives the reply's `data`. */
export const call = async (path, options) => JSON.parse(await (await send(path, options)).text()).data;

/** @type {(kind: string, name: string) => string} The path of one thing, in the API and in the console's address. */
export const pathTo = (kind, name) => `${kind}/${encodeURIComponent(name)}`;

/**
 * Sends the fields in which `wanted` differs from what the form was opened with. If someone else has changed the thing
 * meanwhile, the change is sent again only if theirs was to other fields.
 * @template {{version: string}} T
 * @param {string} path
 * @param {string} method
 * @param {T} seen
 * @param {(thing: T) => Record<string, unknown>} fieldsOf
 * @param {Record<string, unknown>} wanted
 * @returns {Promise<T>}
 */
export async function saveChanges(path, method, seen, fieldsOf, wanted) {
  const before = fieldsOf(seen);
  /** @type {(fields: Record<string, unknown>, name: string) => boolean} */
  const differs = (fields, name) => JSON.stringify(fields[name]) !== JSON.stringify(before[name]);
  const body = Object.fromEntries(Object.entries(wanted).filter(([name]) => differs(wanted, name)));
  /** @param {T} thing */
  const save = ({version}) => call(path, {method, body, headers: {'If-Match': `"${version}"`}});
  if (Object.keys(body).length === 0) return seen;
  try {
    return await save(seen);
  } catch (error) {
    if (labelOf(error) !== 'changed_meanwhile') throw error;
  }
  const latest = await call(path);
  const field = Object.keys(body).find((name) => differs(fieldsOf(latest), name));
  if (field) throw new Refusal('', 'changed_meanwhile', field);
  return save(latest);
}

/** @type {(path: string, query: Query) => Promise<string>} Gives a blob: URL for the reply's body. */
export const fetchFile = async (path, query) => URL.createObjectURL(await send(path, {query, isLong: true}));

/** @type {(url: string, name: string) => void} */
export function saveAs(url, name) {
  Object.assign(document.createElement('a'), {href: url, download: name}).click();
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}

/** @type {(path: string, query: Query, name: string) => Promise<void>} */
export const download = async (path, query, name) => saveAs(await fetchFile(path, query), name);

/**
 * Posts a file. fetch() cannot tell how much of one has been sent.
 * @param {string} path
 * @param {Query} query
 * @param {Blob} file
 * @param {{onSent: (share: number) => void, onReceived: (text: string) => void}} progress
 * @returns {Promise<any>}
 */
export function upload(path, query, file, {onSent, onReceived}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open('POST', urlOf(path, query));
    request.setRequestHeader('Authorization', `Bearer ${session.token()}`);
    request.setRequestHeader('Content-Type', 'text/csv');
    request.responseType = 'text';
    request.upload.onprogress = ({loaded, total}) => onSent(loaded / total);
    request.onprogress = () => onReceived(request.responseText);
    request.onerror = () => reject(new Refusal('The gateway cannot be reached. It is safe to import the file again.'));
    request.onload = () => {
      if (request.status === 200) resolve(JSON.parse(request.responseText).data);
      else reject(failure(request.status, request.responseText));
    };
    request.send(file);
  });
}
