// The record of the person's approval of a spec, in the toolkit's form.
import { personName } from '../git/git.ts';
import { hashesOf } from '../ledger/append.ts';
import type { Draft } from '../ledger/entry.ts';
import { specPathOf } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';

export function approvalEntry(ws: Workspace, ticket: string): Draft {
  const path = specPathOf(ticket);
  const files = hashesOf(ws, [path]);
  const data = {
    verdict: 'approved',
    approver: personName(ws),
    spec_hash: files[path],
    rounds: 1,
    questions: 1,
    sources: ['the person'],
    unresolved: 0,
  };
  return { gate: 'spec-approval', ticket, data, files };
}
