/** A music site that knows nothing of Anon-Pass, and the gateway's settings for it. */
import Fastify, { type FastifyInstance, type FastifyReply } from 'fastify';
import type { GatewaySettingsInput } from '../../../gateway/settings.ts';
import { artworkFor } from '../news/artwork.ts';
import { HTML_TYPE } from '../news/paper.ts';
import { audioPath, PLAYER_SCRIPT, PLAYER_STYLE, playerPage, STATION } from './player.ts';
import { SAMPLES_PER_SECOND, SONGS, wavOf } from './songs.ts';

/** Sends one range of `file`, or all of it if the header asks for anything else. */
function sendRange(reply: FastifyReply, file: Buffer, range = ''): FastifyReply {
  const [, first, last] = /^bytes=(\d*)-(\d*)$/.exec(range) ?? [];
  reply.header('accept-ranges', 'bytes');
  if (!first && !last) return reply.send(file);
  const start = first ? Number(first) : Math.max(0, file.length - Number(last));
  const end = first && last ? Math.min(Number(last) + 1, file.length) : file.length;
  if (start >= end) return reply.code(416).header('content-range', `bytes */${file.length}`).send();
  return reply
    .code(206)
    .header('content-range', `bytes ${start}-${end - 1}/${file.length}`)
    .send(file.subarray(start, end));
}

/** Its entries are relative, so they go through whatever proxy the playlist came through. */
function playlist(): string {
  const entries = SONGS.map((song) => `#EXTINF:${song.seconds},${song.title}\n${audioPath(song).slice(1)}\n`);
  return `#EXTM3U\n${entries.join('')}`;
}

export function musicSite(): FastifyInstance {
  const app = Fastify({ forceCloseConnections: true });
  const fixed = (path: string, type: string, body: string): void =>
    void app.get(path, (_request, reply) => reply.type(type).send(body));

  fixed('/', HTML_TYPE, playerPage(undefined));
  fixed('/playlist', HTML_TYPE, playerPage(undefined));
  fixed('/playlist.m3u', 'audio/x-mpegurl', playlist());
  fixed('/player.js', 'text/javascript', PLAYER_SCRIPT);
  fixed('/player.css', 'text/css', PLAYER_STYLE);
  for (const song of SONGS) {
    fixed(`/song/${song.slug}`, HTML_TYPE, playerPage(song));
    fixed(`/covers/${song.slug}.svg`, 'image/svg+xml', artworkFor(song.slug));
    let wav: Buffer | undefined;
    app.get(audioPath(song), ({ headers }, reply) =>
      sendRange(reply.type('audio/wav'), (wav ??= wavOf(song)), headers.range),
    );
  }
  return app;
}

/** The pace is the paper's, a quarter above the bit rate. The burst is larger, since Chromium reads 256 KiB of a WAV file before it plays. */
export function musicSettings(url: string): NonNullable<GatewaySettingsInput['sites']>[number] {
  const exceptPaths = ['/', '/playlist*', '/player.*', '/song/*', '/covers/*'];
  return {
    name: STATION,
    label: 'music',
    url,
    pace: { burst: 320 * 1024, perSecond: 1.25 * SAMPLES_PER_SECOND, exceptPaths },
  };
}
