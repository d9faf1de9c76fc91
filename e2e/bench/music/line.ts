/** One connection of a scripted listener. It does without streams and pools, whose cost would be the generator's. */
import { setTimeout as sleep } from 'node:timers/promises';
import { Client, type Dispatcher } from 'undici';

const TRIES = 4;

type Ask = Pick<Dispatcher.DispatchOptions, 'method' | 'path' | 'body'> & { readonly authorization?: string };

/** Either may throw, which ends the exchange with that error. */
export interface Receiver {
  start(status: number): void;
  receive(chunk: Buffer): void;
}

export class Line {
  readonly #host: string;
  readonly #client: Client;

  /** Every name of the benchmark is on loopback. */
  constructor(address: string) {
    const { host, port } = new URL(address);
    this.#host = host;
    this.#client = new Client(`http://127.0.0.1:${port}`);
  }

  exchange({ authorization, ...ask }: Ask, receiver: Receiver): Promise<void> {
    const headers = {
      host: this.#host,
      'content-type': ask.body ? 'application/json' : undefined,
      authorization,
    };
    return new Promise((resolve, reject) => {
      const guarded = (controller: Dispatcher.DispatchController, work: () => void): void => {
        try {
          work();
        } catch (error) {
          controller.abort(error as Error);
        }
      };
      this.#client.dispatch(
        { ...ask, headers },
        {
          onRequestStart: () => {},
          onResponseStart: (controller, status) => guarded(controller, () => receiver.start(status)),
          onResponseData: (controller, chunk) => guarded(controller, () => receiver.receive(chunk)),
          onResponseEnd: () => resolve(),
          onResponseError: (_controller, error) => reject(error),
        },
      );
    });
  }

  /** A call of the protocol. As an agent would, it tries again if the service is busy. */
  async call<T>(path: string, json?: object, authorization?: string): Promise<T> {
    const ask = { method: json ? 'POST' : 'GET', path, body: JSON.stringify(json), authorization };
    for (let tries = 1; ; tries++) {
      let status = 0;
      const chunks: Buffer[] = [];
      await this.exchange(ask, {
        start: (given) => (status = given),
        receive: (chunk) => chunks.push(chunk),
      });
      const answer = JSON.parse(Buffer.concat(chunks).toString()) as T & { error?: string };
      if (status === 200) return answer;
      if (status !== 503 || tries === TRIES) throw new Error(answer.error);
      await sleep(250 * 2 ** tries * Math.random());
    }
  }

  close(): Promise<void> {
    return this.#client.destroy();
  }
}
