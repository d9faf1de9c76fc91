/**
 * A bought article is held like a session, so it gets the same limits, cookies and end. It has an id of its
 * own, so that under one secret neither can stand for the other.
 */
import type { ArticleClaims } from '../../protocol/credits.ts';
import { AnonPassError } from '../../protocol/errors.ts';
import type { Admitted, SessionTable } from '../sessions/table.ts';

export interface Purchase {
  readonly article: string;
  readonly paid: number;
  /** Goes up to make every process close the buyer's connections. */
  readonly closings: number;
}

export const purchaseId = (binding: string): string => `${binding}.article`;

/** Throws `conflict` if the secret holds another article. */
export async function admitPurchase(
  table: SessionTable,
  { sub, art, paid, exp }: ArticleClaims,
): Promise<Admitted> {
  const admitted = await table.update(purchaseId(sub), (held) => {
    const before = held?.purchase;
    if (held !== undefined && before !== undefined) {
      if (before.article !== art)
        throw new AnonPassError('conflict', 'Each article needs a secret of its own.');
      if (before.paid >= paid && held.expiresMs >= exp * 1000) return held;
    }
    // One ticket's amount is never joined to another's time.
    return { expiresMs: exp * 1000, purchase: { article: art, paid, closings: before?.closings ?? 0 } };
  });
  return admitted!;
}

/** The purchase itself stays, so that a reload is free. */
export function disconnectPurchase(table: SessionTable, binding: string): Promise<Admitted | undefined> {
  return table.update(
    purchaseId(binding),
    (held) =>
      held?.purchase && { ...held, purchase: { ...held.purchase, closings: held.purchase.closings + 1 } },
  );
}
