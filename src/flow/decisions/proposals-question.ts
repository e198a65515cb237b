// A proposal as the person reads it: all that a yes would allow, and nothing hidden.

import type { Proposal } from '../../../machines/vocabulary.ts';
import { Globs } from '../../repo/glob.ts';
import { isOurs, specPathOf } from '../../repo/layout.ts';
import { joinBlocks, joinLines, listFirst, oneLine, visible } from '../../repo/text.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { isSnapshot } from '../../repo/workspace-path-kinds.ts';
import { renderPatches } from '../../review/patch.ts';
import { approvedCommands, commandsIn } from '../../tests/criteria.ts';
import { railsOf, takeFreeze } from '../../tests/freeze.ts';
import { lintSpec } from '../../tests/spec-lint.ts';
import { changeOf } from '../../ticket/candidate.ts';
import { ownershipOf } from '../../ticket/ownership.ts';
import type { ActiveTicket } from '../../ticket/state.ts';
import { amendedFiles, diffOf } from './amendment.ts';
import type { ProposedChange, ProposedFile } from './proposal-request.ts';
import type { Refreeze } from './refreeze.ts';

const WARNINGS: Readonly<Record<NonNullable<Refreeze['weakness']>, string>> = {
  'not-red': 'The amended rail is no longer red: it passes with the code from before the ticket.',
  'none-left': 'The rails are no longer red: no test that was written for this ticket is left.',
};

/** A yes vouches for a whole file, so it also covers what the P4 gate would have asked about in that file. */
async function earlierChanges(
  ws: Workspace,
  active: ActiveTicket,
  files: readonly ProposedFile[],
): Promise<{ paths: string[]; diff: string } | undefined> {
  const { freeze } = active.snapshot.context;
  const agreed = amendedFiles(ws, active);
  const paths = files.map(({ path }) => path).filter((path) => !isOurs(path) && !agreed.has(path));
  if (!freeze || paths.length === 0) return undefined;
  const [now, change] = [await takeFreeze(ws, active.ticket, freeze), await changeOf(ws, active)];
  const [rails, scope] = [railsOf(ws, active.ticket, freeze), ownershipOf(ws, active).scope];
  const isInQuestion = (path: string): boolean =>
    rails.has(path)
      ? now.rails[path] !== freeze.rails[path]
      : now.runner[path] !== freeze.runner[path] ||
        (change.paths.includes(path) && (isSnapshot(path) || !scope.matches(path)));
  const unseen = paths.filter(isInQuestion);
  const patches = await renderPatches(ws, change.baseline.tree, change.tree, unseen);
  return unseen.length > 0 ? { paths: unseen, diff: patches.join('') } : undefined;
}

/** A new heading can make a criterion of a line that the diff does not show. */
function newCommands(ws: Workspace, active: ActiveTicket, files: readonly ProposedFile[]): string[] {
  const spec = active.snapshot.context.approvedSpec && files.find(({ path }) => path === specPathOf(active.ticket.id));
  const known = approvedCommands(ws, active);
  const criteria = spec ? lintSpec(spec.content ?? '').map(({ text }) => text) : [];
  return commandsIn(criteria).filter((command) => !known.includes(command));
}

/** The summary comes first, so that no reason or diff, however long, pushes a part of it off the first screen. */
export async function describeProposal(
  ws: Workspace,
  active: ActiveTicket,
  { reason }: Proposal,
  { scope, markers, files }: ProposedChange,
  { weakness }: Refreeze,
): Promise<string> {
  const opensAll = new Globs(scope).readings.some(({ base, coversBase }) => base === '' && coversBase);
  const byVerb = Map.groupBy(files, ({ before, content }) =>
    content === null ? 'Deletes' : before === null ? 'Creates' : 'Changes',
  );
  const { block } = active.snapshot.context;
  const commands = newCommands(ws, active, files);
  const earlier = await earlierChanges(ws, active, files);
  const text = joinBlocks(
    joinLines(
      scope.length > 0 && `Adds to the scope${opensAll ? ', which then holds every file' : ''}: ${scope.join(', ')}`,
      markers.length > 0 && `Allows the markers: ${markers.join(', ')}`,
      ...[...byVerb].map(([verb, group]) => `${verb}: ${listFirst(group.map(({ path }) => path))}`),
      weakness && WARNINGS[weakness],
      block && `Also resumes the ticket, which is blocked: ${oneLine(block.reason, 200)}`,
      earlier && `Also vouches for earlier changes, shown last, to: ${listFirst(earlier.paths)}`,
      ...commands.map((command) => `Adds a command for the P4 gate to run: ${command}`),
    ),
    `The model says: ${reason}`,
    diffOf(ws, files).trimEnd(),
    earlier && `From before the ticket until now:\n${earlier.diff}`,
  );
  return visible(text);
}
