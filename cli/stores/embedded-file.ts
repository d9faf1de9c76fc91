/**
 * Opens an LMDB environment while other processes may be closing it.
 *
 * The last process to close destroys the mutexes in the lock file. One that is opening at that moment waits its turn,
 * takes the file for ready, and finds them unusable. They are made again by whoever next opens the file alone, so the
 * cure is to let go and try again. `open` gives nothing to close when it fails; `openAsClass` does.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import { openAsClass, type RootDatabase, type RootDatabaseOptions } from 'lmdb';

const ATTEMPTS = 20;

interface RootClass {
  new (name: null, options: RootDatabaseOptions): RootDatabase;
  readonly prototype: RootDatabase;
}

export async function openEnvironment(path: string): Promise<RootDatabase> {
  for (let attempt = 1; ; attempt++) {
    // Without overlapping sync, a commit is on disk before anyone sees it, so every change is durable.
    const options = { path, noSubdir: false, overlappingSync: false, eventTurnBatching: false, isRoot: true };
    const Root = openAsClass({ ...options }) as unknown as RootClass;
    try {
      return new Root(null, options);
    } catch (error) {
      await Root.prototype.close.call(Object.assign(Object.create(Root.prototype), options));
      if (attempt === ATTEMPTS) throw error;
      // Two that retried in step would never be alone. The jitter hides nothing, so Math.random will do.
      await sleep(Math.random() * 20 * attempt);
    }
  }
}
