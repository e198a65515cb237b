// Where behavior-diff is configured, the engine captures the snapshots from before and after a ticket itself.

import { sortKeys } from '../repo/base-hash.ts';
import { attempt, messageOf } from '../repo/errors.ts';
import { lstat } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import type { Host } from '../repo/host.ts';
import { pretty } from '../repo/json.ts';
import { evidenceDirOf } from '../repo/layout.ts';
import { loadSettings, typedPath } from '../repo/settings.ts';
import type { Workspace } from '../repo/workspace.ts';
import { beginCall, writeProtected } from '../repo/workspace-authority.ts';
import type { Ticket } from '../ticket/ticket.ts';
import { captureBehavior } from './behavior.ts';
import { compareBehavior, describeComparison } from './checks-behavior-compare.ts';

type Moment = 'before' | 'after';

const snapshotPath = (ticket: Ticket, moment: Moment): string => `${evidenceDirOf(ticket.id)}/${moment}.json`;

/** Returns why the capture failed, or nothing. A failure holds no gate: acceptance shows that the diff is missing. */
export async function captureBehaviorFor({ ws, signal }: Host, ticket: Ticket, moment: Moment): Promise<string> {
  const { behavior } = loadSettings(ws);
  const path = snapshotPath(ticket, moment);
  if (!behavior || (moment === 'before' && lstat(at(ws, path)))) return '';
  writeProtected(ws, path, undefined);
  const endCall = beginCall(ws);
  try {
    writeProtected(ws, path, pretty(sortKeys(await captureBehavior(ws.root, typedPath(ws, behavior), signal))));
    return '';
  } catch (error) {
    return `behavior-diff could not capture "${moment}": ${messageOf(error)}`;
  } finally {
    endCall();
  }
}

export interface BehaviorEvidence {
  readonly before?: string;
  readonly after?: string;
  readonly summary: string;
}

export function behaviorEvidence(
  ws: Workspace,
  ticket: Ticket,
  given: Partial<Record<Moment, string>> = {},
): BehaviorEvidence {
  const pathOf = (moment: Moment): string | undefined =>
    given[moment] ?? (lstat(at(ws, snapshotPath(ticket, moment))) && snapshotPath(ticket, moment));
  const [before, after] = [pathOf('before'), pathOf('after')];
  const missing = `no "${before ? 'after' : 'before'}" could be captured`;
  if (!before || !after) return { before, after, summary: loadSettings(ws).behavior ? missing : '' };
  const compared = attempt(() => describeComparison(compareBehavior(at(ws, before), at(ws, after))));
  return { before, after, summary: compared.value ?? compared.error };
}
