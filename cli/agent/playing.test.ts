/** Streams that outlast epochs, in real time. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { startDemo, type Demo } from '../../e2e/support/demo.ts';
import { findProgram } from '../../e2e/support/programs.ts';
import { musicSettings } from '../demo/music/site.ts';
import { eventually, launch, musicAt, newSubscriber } from './testing/subscriber.ts';

const EPOCH_SECONDS = 5;
const { burst, perSecond } = musicSettings('').pace as { burst: number; perSecond: number };
/** The gateway cannot have sent this much before two epochs have ended. */
const ACROSS_EPOCHS = burst + 2 * EPOCH_SECONDS * perSecond;

/** A machine that stalls for three seconds at the wrong moment rightly loses its session. */
const REAL_TIME = { timeout: 120_000, retry: 2 };

let demo: Demo;
beforeAll(
  async () =>
    void (demo = await startDemo(['--epoch-seconds', `${EPOCH_SECONDS}`, '--seats', '1', '--codes', '6'])),
);
afterAll(() => demo.stop());

test(
  'ffmpeg plays a song through the agent across epochs, and stops when the agent does',
  REAL_TIME,
  async () => {
    const [listener, downloader] = await Promise.all([newSubscriber(demo), newSubscriber(demo)]);
    const song = musicAt(demo, '/audio/night-ferry.wav');
    const agent = listener.start(['agent', '--json']);
    const download = downloader.start(['fetch', song]);
    await eventually(() => agent.output.stdout.endsWith('\n'));

    // One byte of output for each byte of the song.
    const input = ['-i', JSON.parse(agent.output.stdout).url + song];
    const player = launch(findProgram('ffmpeg'), [
      '-v',
      'warning',
      ...input,
      '-f',
      'u8',
      '-flush_packets',
      '1',
      '-',
    ]);
    await eventually(() => download.output.stdout);
    const queued = downloader.start(['fetch', demo.article]);
    await eventually(() => player.output.stdout.length > ACROSS_EPOCHS || player.child.exitCode !== null);
    expect(player.child.exitCode, player.output.stderr + agent.output.stderr).toBeNull();
    expect(new Set(player.output.stdout).size).toBeGreaterThan(50);

    agent.child.kill();
    expect(await agent.ended).toMatchObject({ status: 0, stderr: '' });
    const played = await player.ended;
    expect(played.stderr).toMatch(/ends prematurely|reset by peer/i);
    expect(played.stdout.length).toBeLessThan(168 * 8000);

    // Meanwhile `fetch` has re-upped too, and a second one has waited for its only seat.
    await eventually(
      () =>
        download.output.stdout.length > ACROSS_EPOCHS &&
        queued.output.stderr.includes('Waiting for a free seat'),
    );
    download.child.kill('SIGINT');
    expect(await download.ended).toMatchObject({ status: 1, stderr: 'anonpass: Interrupted.\n' });
    expect(await queued.ended).toMatchObject({
      status: 0,
      stdout: expect.stringContaining('Saltmarsh Quay'),
    });
  },
);
