/** The player. A song's page plays that song and then loads the next page; the playlist's plays them all in place. */
import { html } from '../../../protocol/html.ts';
import { SONGS, type Song } from './songs.ts';

export const STATION = 'Harbour Radio';

export function audioPath({ slug }: Song): string {
  return `/audio/${slug}.wav`;
}

function length({ seconds }: Song): string {
  return `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, '0')}`;
}

export function playerPage(song: Song | undefined): string {
  const shown = song ?? SONGS[0]!;
  const rows = SONGS.map(
    (each) =>
      html`<li>
        <a
          href="/song/${each.slug}"
          data-audio="${audioPath(each)}"
          data-cover="/covers/${each.slug}.svg"
          aria-current="${String(each === shown)}"
          ><b>${each.title}</b><span>${length(each)}</span></a
        >
      </li>`,
  );
  return html`<!doctype html>
    <html lang="en">
      <head>
        <meta charset="utf-8" />
        <meta name="viewport" content="width=device-width, initial-scale=1" />
        <title>${song ? `${song.title} · ${STATION}` : STATION}</title>
        <link rel="icon" href="/covers/${shown.slug}.svg" />
        <link rel="stylesheet" href="/player.css" />
        <script type="module" src="/player.js"></script>
      </head>
      <body data-mode="${song ? 'song' : 'playlist'}">
        <header>
          <strong>${STATION}</strong>
          <nav>
            <a href="/playlist" aria-current="${String(!song)}">One page for the playlist</a>
            <a href="/song/${shown.slug}" aria-current="${String(Boolean(song))}">A page for each song</a>
          </nav>
        </header>
        <main>
          <img src="/covers/${shown.slug}.svg" alt="" />
          <section>
            <h1>${shown.title}</h1>
            <audio controls preload="none" src="${audioPath(shown)}"></audio>
            <p role="status"></p>
            <ol>
              ${rows}
            </ol>
          </section>
        </main>
      </body>
    </html>`.markup;
}

export const PLAYER_SCRIPT = `
const audio = document.querySelector('audio');
const status = document.querySelector('[role=status]');
const links = [...document.querySelectorAll('ol a')];
const inPlace = document.body.dataset.mode === 'playlist';
// A browser may refuse to play before a click, and then the controls are there for it.
const play = () => audio.play().catch(() => {});

function choose(link) {
  if (!inPlace) return location.assign(link.href);
  for (const other of links) other.ariaCurrent = String(other === link);
  document.querySelector('h1').textContent = link.firstElementChild.textContent;
  document.querySelector('main img').src = link.dataset.cover;
  audio.src = link.dataset.audio;
  play();
}

for (const link of inPlace ? links : []) {
  link.addEventListener('click', (event) => {
    event.preventDefault();
    choose(link);
  });
}
audio.addEventListener('ended', () => {
  const next = links[links.findIndex((link) => link.ariaCurrent === 'true') + 1];
  if (next) choose(next);
});
audio.addEventListener('playing', () => (status.textContent = ''));
audio.addEventListener('error', () => (status.textContent = 'The song was cut off. Reload the page to go on.'));
if (!inPlace) play();
`;

export const PLAYER_STYLE = `
:root { color-scheme: dark; font: 17px/1.5 system-ui, sans-serif; background: #12181f; color: #eef2f5 }
body { max-width: 56rem; margin: 0 auto; padding: 1.5rem }
a { color: inherit; text-decoration: none }
header { display: flex; flex-wrap: wrap; gap: 1rem; justify-content: space-between; align-items: center }
strong { font-size: 1.3rem; color: #ffcf8a }
nav { display: flex; gap: .4rem; font-size: .85rem }
nav a { padding: .35rem .9rem; border-radius: 2rem }
main { display: grid; grid-template-columns: repeat(auto-fit, minmax(17rem, 1fr)); gap: 2.5rem; margin-top: 2.5rem }
img { width: 100%; aspect-ratio: 1; object-fit: cover; border-radius: 1rem }
h1 { margin: 0 0 1rem; font-size: 2.4rem; line-height: 1.2 }
audio { width: 100% }
p { min-height: 1.5em; margin: .5rem 0; color: #ffcf8a }
ol { margin: 0; padding: 0; list-style: none }
ol a { display: flex; justify-content: space-between; padding: .75rem 1rem; border-radius: .6rem }
b { font-weight: 500 }
span { color: #a9b6c2; font-variant-numeric: tabular-nums }
a:hover, a[aria-current=true] { background: #24303c }
`;
