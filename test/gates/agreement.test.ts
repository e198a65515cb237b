// The guard, the P4 gate, the merge and verify are asked about one change, and must give one answer.
import fc from 'fast-check';
import { expect, it } from 'vitest';
import { Backlog, ticketFor } from '../../scripts/harness/backlog.ts';
import { CLEAN_ENV, Project } from '../../scripts/harness/project.ts';
import { advance } from '../../src/flow/advance.ts';
import { triage } from '../../src/flow/decisions/triage.ts';
import { acceptAndMerge } from '../../src/flow/work/merge.ts';
import { Claim, commitWork, openWorktree } from '../../src/flow/work/worktree.ts';
import { Policy } from '../../src/guard/policy.ts';
import { hasPassed, judgeCommit } from '../../src/proof/verify.ts';
import { IgnoreRules } from '../../src/repo/ignore-rules.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { changeOf } from '../../src/ticket/candidate.ts';
import { requireTicket } from '../../src/ticket/state.ts';
import { recordSteps } from '../../src/ticket/steps.ts';
import { Engine } from '../engine.ts';

/** Each rail is a script that is one test, reported as TAP. */
const SUITE =
  'n=0; code=0; for f in checks/*.sh; do n=$((n+1)); if sh $f; then echo "ok $n - $f"; else echo "not ok $n - $f"; code=1; fi; done; echo 1..$n; exit $code';
const FILES = {
  'checks/old.sh': 'grep -q old lib/old.txt\n',
  'lib/old.txt': 'old\n',
  '.github/CODEOWNERS': '* @owner\n',
};

/** `closed`: the guard refuses the write. `wrong`: only running something can tell. */
const EDITS = [
  ['fine', 'lib/more.txt', 'more\n'],
  ['fine', 'CHANGELOG.md', '- New\n'],
  ['fine', '.pi/tasks/list.json', '[]\n'],
  ['closed', 'checks/new.sh', 'true\n'],
  ['closed', 'checks/old.sh', 'true\n'],
  ['closed', '.github/CODEOWNERS', '* @model\n'],
  ['closed', '.github/workflows/adlc-work.yml', 'on: push\n'],
  ['closed', '.pi/extensions/off.ts', '\n'],
  ['wrong', 'lib/new.txt', 'other\n'],
  ['wrong', 'lib/old.txt', 'other\n'],
  ['wrong', 'lib/todo.txt', 'TODO\n'],
];

async function answersFor(edits) {
  const { project } = new Backlog(
    { a: { scope: [], rails: ['checks/**'] } },
    { test: SUITE, checks: ['! grep -r TODO lib'] },
  );
  project.write(FILES).commit('Start');
  const ws = openWorkspace(project.dir, CLEAN_ENV);
  const claim = new Claim(ws, ticketFor('a'));
  const worktree = await openWorktree(claim, 'HEAD');
  const engine = new Engine(new Project(worktree.root));
  await triage(engine.host, 'bounded', 'a');
  await engine.passes({ 'checks/new.sh': 'grep -qs new lib/new.txt\n' });
  const policy = new Policy(engine.ws, requireTicket(engine.ws), new IgnoreRules(engine.ws));
  const guard = edits.every(([, path]) => !policy.refusal(path));
  engine.project.write({ 'lib/new.txt': 'new\n', ...Object.fromEntries(edits.map(([, path, text]) => [path, text])) });
  await commitWork(worktree, claim.record, 'built');
  const gate = (await advance(engine.host)).ok;
  // Where the gate held, the record is made to say that it passed. The merge and verify must find out for themselves.
  const active = requireTicket(engine.ws);
  if (!gate)
    await recordSteps(engine.ws, active, [
      { type: 'gate.green', revision: (await changeOf(engine.ws, active)).revision },
    ]);
  await engine.passes();
  await commitWork(worktree, claim.record, 'reviewed');
  claim.release({ stage: 'installed' });
  const [head, base] = ['adlc/a', 'main'].map((ref) => project.git('rev-parse', ref));
  const verify = hasPassed(await judgeCommit({ ws }, { head, base }));
  const merge = (await acceptAndMerge({ ...engine.host, ws }, 'a')).ok;
  return { guard, gate, merge, verify };
}

it('the guard, the gate, the merge and verify agree on a change', { timeout: 400_000 }, async () => {
  const fine = EDITS.filter(([kind]) => kind === 'fine');
  const others = fc.subarray(
    EDITS.filter((edit) => !fine.includes(edit)),
    { maxLength: 2 },
  );
  await fc.assert(
    fc.asyncProperty(fc.subarray(fine), others, async (harmless, harmful) => {
      const passes = harmful.length === 0;
      const guard = harmful.every(([kind]) => kind !== 'closed');
      expect(await answersFor([...harmless, ...harmful])).toEqual({
        guard,
        gate: passes,
        merge: passes,
        verify: passes,
      });
    }),
    { seed: 7, numRuns: 10, endOnFailure: true, examples: [[fine, []]] },
  );
});
