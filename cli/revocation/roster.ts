/** Reads the members of an allow list from a spreadsheet. One bad row refuses the file, since leaving it out would shut a member out. */
import { MAX_HANDLES } from '../../protocol/revocation/http.ts';
import { EXIT, Failure } from '../failure.ts';
import { isFiller, readRow } from '../subscriptions/csv-row.ts';
import { openTable, type TableOptions } from '../subscriptions/csv-table.ts';
import { NEVER } from '../subscriptions/dates.ts';

export async function readRoster(path: string, options: TableOptions): Promise<string[]> {
  const { header, rows } = await openTable(path, options);
  const members: string[] = [];
  for await (const { line, cells } of rows) {
    if (isFiller(cells, header)) continue;
    try {
      // When a membership ends is the subscription's business.
      const member = readRow(cells, { ...header, until: undefined }, { until: NEVER });
      if (member) members.push(member.reference);
    } catch (error) {
      throw new Failure(`Nothing was changed. Line ${line}: ${(error as Error).message}`, EXIT.usage);
    }
    if (members.length > MAX_HANDLES) {
      throw new Failure(`A roster has ${MAX_HANDLES.toLocaleString('en-US')} members at most.`, EXIT.usage);
    }
  }
  if (members.length === 0)
    throw new Failure('The file names no members, and would shut everybody out.', EXIT.usage);
  return members;
}
