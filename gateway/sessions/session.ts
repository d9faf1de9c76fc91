/** What one gateway process holds for a session that it has served: its connections and what it has spent. */
import type { ServerResponse } from 'node:http';
import { Socket } from 'node:net';
import type { Purchase } from '../credits/purchases.ts';
import { Allowance, type AllowanceServices, type Rate } from './allowance.ts';
import { closeWhenIdle, cutShort } from './connections.ts';
import type { Admitted } from './table.ts';

/** A reverse proxy reuses a connection for many readers, so it belongs to the last session that used it. */
const owners = new WeakMap<Socket, Session>();

export class Session {
  readonly binding: string;
  expiresMs = 0;
  reference: string | undefined;
  purchase: Purchase | undefined;
  readonly #services: AllowanceServices;
  readonly #answers = new Set<ServerResponse>();
  readonly #sockets = new Set<Socket>();
  readonly #allowances = new Map<string, Allowance>();
  #hasEnded = false;

  constructor(binding: string, services: AllowanceServices) {
    this.binding = binding;
    this.#services = services;
  }

  get answersInFlight(): number {
    return this.#answers.size;
  }

  get isConnected(): boolean {
    return this.#answers.size > 0 || this.#sockets.size > 0;
  }

  /** Reads of the store can finish out of order, so the expiry only moves forward. */
  renew({ expiresMs, reference, purchase }: Admitted): void {
    const closings = this.purchase?.closings ?? 0;
    if (purchase !== undefined && purchase.closings >= closings) {
      if (purchase.closings > closings) this.#disconnect();
      this.purchase = purchase;
    }
    if (expiresMs <= this.expiresMs) return;
    this.expiresMs = expiresMs;
    this.reference = reference;
  }

  allowance(name: string, rate: Rate): Allowance {
    let allowance = this.#allowances.get(name);
    if (allowance === undefined) {
      allowance = new Allowance(`${this.binding}:${name}`, rate, this.#services);
      this.#allowances.set(name, allowance);
    }
    return allowance;
  }

  /** Ties an answer and its connection to the session, so that neither outlives it. */
  hold(response: ServerResponse): void {
    const { socket } = response.req;
    if (response.destroyed || socket.destroyed) return;
    // It can end between the reading of the store and this call, and nothing would look at it again.
    if (this.#hasEnded) return cutShort(response);
    this.#answers.add(response);
    response.on('close', () => this.#answers.delete(response));
    this.own(socket);
  }

  close(): void {
    this.#hasEnded = true;
    this.#disconnect();
  }

  #disconnect(): void {
    for (const response of this.#answers) if (!response.writableFinished) cutShort(response);
    for (const socket of this.#sockets) closeWhenIdle(socket);
  }

  /** The connection will be closed when the session ends. */
  own(socket: Socket): void {
    // Fastify's `inject` has no real connection.
    if (!(socket instanceof Socket) || socket.destroyed) return;
    const previous = owners.get(socket);
    if (previous === undefined) socket.once('close', () => owners.get(socket)!.#sockets.delete(socket));
    else previous.#sockets.delete(socket);
    owners.set(socket, this);
    this.#sockets.add(socket);
  }
}
