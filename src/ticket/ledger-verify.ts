import { listNames } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { SEGMENTS } from '../repo/layout.ts';
import type { Workspace } from '../repo/workspace.ts';
import type { Break } from './chain.ts';
import { breakFor, chainsOf, describeBreak, readLedger, SEGMENT_NAME } from './ledger.ts';

export interface Verification {
  readonly valid: boolean;
  readonly message: string;
  readonly count: number;
  readonly segments: number;
  readonly signed: boolean;
  readonly break: Break | null;
}

/**
 * With a key, every entry needs a good signature; `lenient` excuses those before a chain's first signed one.
 * With a `ticket`, a broken segment of another ticket does not count.
 */
export function verifyLedger(ws: Workspace, lenient = false, ticket?: string): Verification {
  const ledger = readLedger(ws);
  const chains = chainsOf(ledger);
  const unsigned = chains.find((chain) => chain.firstUnsignedLine !== undefined);
  const foreign = listNames(at(ws, SEGMENTS)).find((name) => name.endsWith('.jsonl') && !SEGMENT_NAME.test(name));
  let fault = (ticket === undefined ? ledger.breaks[0] : breakFor(ledger, ticket)) ?? null;
  if (foreign !== undefined && ticket === undefined)
    fault ??= { segment: foreign, lineNo: 1, reason: 'the file is not named like a segment, so no reader sees it' };
  if (unsigned && ws.key !== undefined && !lenient) {
    const reason = 'it is unsigned (--allow-legacy-unsigned excuses entries from before signing began)';
    fault ??= { segment: unsigned.name, lineNo: unsigned.firstUnsignedLine ?? 1, reason };
  }
  const count = chains.reduce((sum, chain) => sum + chain.entries.length, 0);
  const segments = ledger.segments.length;
  const signed = !fault && ws.key !== undefined && !unsigned && count > 0;
  const summary = `manifest ok${signed ? ', signed' : ''} (${count} entries${segments > 0 ? `, ${segments} segments` : ''})`;
  return { valid: !fault, message: fault ? describeBreak(fault) : summary, count, segments, signed, break: fault };
}
