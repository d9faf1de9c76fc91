// The tracking site's script. Each vector recalls the mark that it was left with, and is then given this visit's.
const { visit, origins } = JSON.parse(document.currentScript.dataset.settings);

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const text = async (url, options) => (await fetch(url, options)).text();
const settled = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

function cookie(name, attributes) {
  const mark = new RegExp(`(?:^|; )${name}=([^;]*)`).exec(document.cookie)?.[1];
  document.cookie = `${name}=${visit}; Secure; Max-Age=3600; ${attributes}`;
  return mark;
}

function stored(storage, name = 'mark') {
  const mark = storage.getItem(name);
  storage.setItem(name, visit);
  return mark;
}

/** A frame that a policy blocks loads too, but sends nothing. */
function framed(origin) {
  const frame = Object.assign(document.createElement('iframe'), { src: `${origin}/track/frame?${visit}` });
  return new Promise((resolve) => {
    addEventListener('message', (event) => event.source === frame.contentWindow && resolve(event.data));
    addEventListener('securitypolicyviolation', (event) => event.blockedURI.startsWith(origin) && resolve());
    document.body.append(frame);
  });
}

const vectors = {
  'host cookie': () => cookie('host', 'Path=/'),
  'HttpOnly cookie': () => text(`/track/cookie?${visit}`),
  'parent-domain cookie': () => cookie('parent', 'Domain=press.example; Path=/track'),
  'partitioned cookie': () => cookie('partitioned', 'Path=/; SameSite=None; Partitioned'),
  'local storage': () => stored(localStorage),
  'session storage': () => stored(sessionStorage),
  async IndexedDB() {
    const opening = indexedDB.open('marks');
    opening.onupgradeneeded = () => opening.result.createObjectStore('marks');
    const store = (await settled(opening)).transaction('marks', 'readwrite').objectStore('marks');
    const [mark] = await Promise.all([store.get('mark'), store.put(visit, 'mark')].map(settled));
    return mark;
  },
  async 'Cache API'() {
    const cache = await caches.open('marks');
    const mark = await (await cache.match('/mark'))?.text();
    await cache.put('/mark', new Response(visit));
    return mark;
  },
  async 'private file system'() {
    const file = await (await navigator.storage.getDirectory()).getFileHandle('mark', { create: true });
    const mark = await (await file.getFile()).text();
    const writer = await file.createWritable();
    await writer.write(visit);
    await writer.close();
    return mark;
  },
  async 'service worker'() {
    const earlier = await navigator.serviceWorker.getRegistration('/track/worker/');
    if (earlier) return (earlier.active ?? earlier.waiting ?? earlier.installing).scriptURL.split('?')[1];
    await navigator.serviceWorker.register(`/track/worker/script?${visit}`);
  },
  'HTTP cache': () => text('/track/cached'),
  ETag: () => text('/track/etag'),
  'cached redirect': () => text('/track/redirect'),
  'window.name'() {
    const mark = window.name;
    window.name = visit;
    return mark;
  },
  'history.state'() {
    const mark = history.state;
    history.replaceState(visit, '');
    return mark;
  },
  'write while closing'() {
    addEventListener('pagehide', () => {
      localStorage.setItem('closing', visit);
      document.cookie = `closing=${visit}; Path=/; Max-Age=3600`;
    });
    return localStorage.getItem('closing') ?? /closing=(\w+)/.exec(document.cookie)?.[1];
  },
  'open tab'() {
    const channel = new BroadcastChannel('marks');
    channel.postMessage('anyone?');
    const answered = new Promise((resolve) => {
      channel.onmessage = ({ data }) => (data === 'anyone?' ? channel.postMessage(visit) : resolve(data));
    });
    return Promise.race([answered, sleep(1500)]);
  },
  'unlisted subdomain': () => framed(origins.unlisted),
  'sibling subdomain': () => framed(origins.sibling),
  'third party': () => framed(origins.thirdParty),
};

addEventListener('load', async () => {
  const found = await Promise.all(
    Object.entries(vectors).map(async ([name, recall]) => {
      try {
        return [name, (await recall()) || null];
      } catch {
        return [name, null];
      }
    }),
  );
  window.found = Object.fromEntries(found);
  document.body.append(`Tracked ${visit}.`);
});
