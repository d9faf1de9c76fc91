/** Carries a site's own Content-Security-Policy over to the gateway's names. */
import { createHash } from 'node:crypto';
import type { Links } from './links.ts';

const SOURCE_LIST = /-src(-elem|-attr)?$|^(base-uri|form-action|frame-ancestors)$/;
/** Reports would go round the gateway, and rewritten files have no `integrity`. */
const DROPPED = ['report-uri', 'report-to', 'require-sri-for'];
const NEEDS_HTTPS = ['upgrade-insecure-requests', 'block-all-mixed-content'];
const HOST_SOURCE = /^(?:(https?|wss?):\/\/)?(\*|(?:\*\.)?[\w.-]+)(:(?:\d+|\*))?(\/.*)?$/i;
const HASH_SOURCE = /^'(sha(?:256|384|512))-([\w+/=-]+)'$/i;

const normalHash = (algorithm: string, digest: string): string =>
  `${algorithm.toLowerCase()}-${Buffer.from(digest, 'base64').toString('base64')}`;

/**
 * A policy may name a script or style by its hash, which rewriting changes after the policy has been sent.
 * So such a policy also gets a nonce, and only elements whose original matched a hash are given it.
 */
export class SitePolicy {
  readonly #links: Links;
  readonly #hashes = new Set<string>();
  readonly #newNonce: () => string;
  #nonce: string | undefined;

  constructor(links: Links, newNonce: () => string) {
    this.#links = links;
    this.#newNonce = newNonce;
  }

  get nonce(): string {
    return (this.#nonce ??= this.#newNonce());
  }

  get hasHashes(): boolean {
    return this.#hashes.size > 0;
  }

  allowsInline(content: string): boolean {
    const text = content.replace(/\r\n?/g, '\n');
    return ['sha256', 'sha384', 'sha512'].some((algorithm) =>
      this.#hashes.has(`${algorithm}-${createHash(algorithm).update(text).digest('base64')}`),
    );
  }

  allowsIntegrity(integrity: string): boolean {
    return integrity
      .trim()
      .split(/\s+/)
      .every((hash) => this.#hashes.has(normalHash(hash.slice(0, 6), hash.slice(7))));
  }

  /** Takes the value of a header, which may hold several policies, or of a meta tag. */
  rewrite(policies: string): string {
    const rewritten = policies.split(',').map((policy) =>
      policy
        .split(';')
        .map((directive) => this.#rewriteDirective(directive))
        .filter(Boolean)
        .join('; '),
    );
    return rewritten.filter(Boolean).join(', ');
  }

  #rewriteDirective(directive: string): string {
    const [written = '', ...sources] = directive.trim().split(/[\t\n\f\r ]+/);
    const name = written.toLowerCase();
    const isPlainHttp = this.#links.directory.gateway.protocol === 'http:';
    if (DROPPED.includes(name) || (isPlainHttp && NEEDS_HTTPS.includes(name))) return '';
    if (!SOURCE_LIST.test(name)) return directive.trim();
    return [name, ...new Set(sources.flatMap((source) => this.#rewriteSource(source)))].join(' ');
  }

  #rewriteSource(source: string): string[] {
    const [, algorithm, digest] = HASH_SOURCE.exec(source) ?? [];
    if (algorithm && digest) {
      this.#hashes.add(normalHash(algorithm, digest));
      return [source, `'nonce-${this.nonce}'`];
    }
    const links = this.#links;
    const anyProxied = (scheme: string, path = ''): string =>
      `${links.proxiedScheme(scheme)}://*.${links.directory.gateway.host}${path}`;
    if (/^(https|wss):$/i.test(source)) return [source, anyProxied(source)];

    const [, scheme = 'http', host, port = '', path = ''] = HOST_SOURCE.exec(source) ?? [];
    if (!host || source === '*') return [source];
    // Names are one label deep, so a wildcard can only be widened to all of them.
    if (host.startsWith('*')) {
      const isProxied = host === '*' || links.directory.proxiesUnder(host.slice(2).toLowerCase());
      return isProxied ? [source, anyProxied(scheme, path)] : [source];
    }
    const schemes = /^(https|wss)$/i.test(scheme) ? ['https'] : ['http', 'https'];
    const hosts = schemes.flatMap(
      (each) => links.proxiedHost(each, port === ':*' ? host : host + port) ?? [],
    );
    return hosts.length > 0
      ? hosts.map((each) => `${links.proxiedScheme(scheme)}://${each}${path}`)
      : [source];
  }
}
