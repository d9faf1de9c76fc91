/** The configuration's schema as a plain tree, which guides the reading of a file and the writing of one. */
import * as z from 'zod';
import { Config } from './config.ts';

export type Shape = z.core.JSONSchema.JSONSchema;

export const CONFIG_SHAPE: Shape = z.toJSONSchema(Config, { io: 'input', unrepresentable: 'any' });

function shapes(candidates: unknown[]): Shape[] {
  return candidates.filter((one): one is Shape => typeof one === 'object' && one !== null);
}

/** A union's members, or the shape itself. */
function alternatives(shape: Shape): Shape[] {
  return (shape.anyOf ?? shape.oneOf)?.flatMap(alternatives) ?? [shape];
}

/** What a field or an item may be, given what its parent may be. */
export function shapesAt(parents: Shape[], step: PropertyKey): Shape[] {
  const inner = parents.map(({ items, properties = {}, additionalProperties }) => {
    if (typeof step === 'number') return items;
    return Object.hasOwn(properties, step) ? properties[String(step)] : additionalProperties;
  });
  return shapes(inner).flatMap(alternatives);
}

export function fieldsOf(shape: Shape): [string, Shape][] {
  return Object.entries(shape.properties ?? {}) as [string, Shape][];
}
