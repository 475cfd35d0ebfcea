// Calls to the admin API. The token is kept for this tab only.

const STORAGE_KEY = 'sluice-token';

export const session = {
  token: () => sessionStorage.getItem(STORAGE_KEY),
  begin: (token) => sessionStorage.setItem(STORAGE_KEY, token),
  end() {
    sessionStorage.removeItem(STORAGE_KEY);
    dispatchEvent(new Event('signed-out'));
  },
};

const UNREACHABLE = 'The gateway cannot be reached.';

function failure(status, text) {
  if (status === 401) {
    if (session.token()) session.end();
    return new Error('That is not the admin token.');
  }
  try {
    return Object.assign(new Error(JSON.parse(text).msg), {label: JSON.parse(text).error});
  } catch (notJson) {
    return new Error(`The gateway answered with status ${status}.`);
  }
}

/** @returns {Promise<Response>} A reply that succeeded. */
async function send(path, {method = 'GET', query = {}, body, headers: more = {}, token = session.token()} = {}) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([name, value]) => value || name === 'prefix'));
  const headers = {...more, 'Authorization': `Bearer ${token.replace(/[^ -~]/g, '?')}`};
  if (body) headers['Content-Type'] = 'application/json';
  const reply = await fetch(`api/${path}?${parameters}`, {method, headers, body: body && JSON.stringify(body)})
      .catch(() => Promise.reject(new Error(UNREACHABLE)));
  if (!reply.ok) throw failure(reply.status, await reply.text());
  return reply;
}

/** @returns {Promise<any>} The reply's `data`. */
export async function call(path, options) {
  return (await (await send(path, options)).json()).data;
}

/** @returns {Promise<string>} A blob: URL for the reply's body. */
export async function fetchFile(path, query) {
  return URL.createObjectURL(await (await send(path, {query})).blob());
}

export async function download(path, query, name) {
  const link = Object.assign(document.createElement('a'), {href: await fetchFile(path, query), download: name});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

/** Posts a file. fetch() cannot tell how much of one has been sent. */
export function upload(path, query, file, {onSent, onReceived}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open('POST', `api/${path}?${new URLSearchParams(query)}`);
    request.setRequestHeader('Authorization', `Bearer ${session.token()}`);
    request.setRequestHeader('Content-Type', 'text/csv');
    request.upload.onprogress = ({loaded, total}) => onSent(loaded / total);
    request.onprogress = () => onReceived(request.responseText);
    request.onerror = () => reject(new Error(UNREACHABLE));
    request.onload = () => {
      if (request.status === 200) resolve(JSON.parse(request.responseText).data);
      else reject(failure(request.status, request.responseText));
    };
    request.send(file);
  });
}
