/** What the benchmark's site serves: `/bytes/N`, and `/page`, which is 500 KB of HTML and script full of links. */
import type { RequestListener } from 'node:http';
import { pipeline } from 'node:stream';

export const PAGE_BYTES = 500_000;
const BLOCK = Buffer.alloc(1 << 20, 0xa5);

function teaser(origin: string, n: number): string {
  const image = `${origin}/images/${n}`;
  const data = JSON.stringify({
    id: n,
    url: `${origin}/stories/${n}`,
    tags: ['harbour', 'council', 'budget'],
  });
  return `<article class="teaser" data-id="${n}"><h2><a href="${origin}/stories/${n}?from=front">Story ${n}</a></h2>
<img src="${image}.jpg" srcset="${image}-1.jpg 400w, ${image}-2.jpg 800w" alt="The harbour at dawn">
<p>${'The council met again to weigh the cost of the new sea wall against that of the old. '.repeat(4)}</p>
<p class="byline"><span>By a reporter</span> <a href="/desk/${n % 9}">Town desk</a></p>
<script type="application/json">${data.replaceAll('/', '\\/')}</script></article>\n`;
}

function buildPage(origin: string): Buffer {
  let html = '<!doctype html><html><head><meta charset="utf-8"><title>Front page</title></head><body>';
  for (let n = 0; html.length < PAGE_BYTES; n++) html += teaser(origin, n);
  return Buffer.from(html);
}

function* blocks(size: number): Generator<Buffer> {
  for (let left = size; left > 0; left -= BLOCK.length) yield BLOCK.subarray(0, left);
}

let page: Buffer | undefined;

export const serveContent: RequestListener = ({ url = '', headers }, response) => {
  if (url === '/page') {
    page ??= buildPage(`http://${headers.host}`);
    response.writeHead(200, { 'content-type': 'text/html', 'content-length': page.length }).end(page);
    return;
  }
  const size = Number(url.slice('/bytes/'.length));
  response.writeHead(200, { 'content-type': 'application/octet-stream', 'content-length': size });
  if (size <= BLOCK.length) response.end(BLOCK.subarray(0, size));
  else pipeline(blocks(size), response, () => {});
};
