/**
 * Bodies are rewritten as byte strings, one character for each byte. Every charset of the web but UTF-16
 * spells markup and host names in ASCII, so a page's text needs no decoding and comes out as it went in.
 */

/** One step of rewriting. What it returns in all never depends on where its input was cut. */
export interface Stage {
  write(text: string): string;
  end(): string;
}

/** Stands before a host name that must not be rewritten. It is no byte, and never reaches the output. */
export const KEEP = '\udd00';

/** Hides bytes from every pattern. No entity decodes to a lone surrogate, and `toBytes` drops the high half. */
export function mask(bytes: string): string {
  return bytes.replace(/[^]/g, (byte) => String.fromCharCode(0xdc00 + byte.charCodeAt(0)));
}

export function toBytes(text: string): Buffer {
  return Buffer.from(text.replaceAll(KEEP, ''), 'latin1');
}

export function runStage(stage: Stage, text: string): string {
  return stage.write(text) + stage.end();
}

export function chain(stages: readonly Stage[]): Stage {
  return {
    write: (text) => stages.reduce((input, stage) => stage.write(input), text),
    end: () => stages.reduce((input, stage) => runStage(stage, input), ''),
  };
}
