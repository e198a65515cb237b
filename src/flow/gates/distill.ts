// The P7 gate: recurring findings have their lessons, and the ticket is complete.

import { joinLines, ownWorkRecord, plural } from '../../repo/index.ts';
import { clusterFindings, findSkillRot, mineRejections, screenLessons } from '../../review/index.ts';
import { forgetRuns } from '../../tests/index.ts';
import { applyChange, changeOf, pointAt, pruneCopies, rememberAccepted } from '../../ticket/index.ts';
import { commitTicket, isCommitPending } from '../commit.ts';
import type { PhaseGate } from './gate-run.ts';
import { activateNextOf } from './plan.ts';

export const distillGate: PhaseGate = async (run) => {
  const { ws } = run;
  const { ticket } = run.active;
  const { clusters } = await run.check('lessons', (check) => {
    const found = clusterFindings(ws);
    check.note(found.clusters.length === 0 ? 'no finding recurs' : `${plural(found.clusters.length, 'lesson')} banked`);
    for (const cluster of found.unbanked) check.hold({ kind: 'lesson-missing', cluster });
    return found;
  });
  if (run.hasFailed) return undefined;
  screenLessons(ws);
  const rejections = await run.check('rejection-mining', () => mineRejections(ws, { write: true }));
  const rot = await run.check('skill-rot', (check) => {
    const found = findSkillRot(ws);
    check.note(`${found.stale.length} stale in ${plural(found.skills, 'skill')}`);
    return found;
  });
  return {
    event: { type: 'gate.distilled' },
    result: { gate: 'distill' },
    evidence: {
      lessons: { clusters: clusters.length },
      rejections: { rejections: rejections.rejections, lenses: rejections.lenses.length },
      skillRot: { skills: rot.skills, stale: rot.stale.length },
    },
    afterwards: async (moved) => {
      forgetRuns(ws, ticket.id);
      rememberAccepted(ws, await changeOf(ws, moved));
      applyChange(ws, { operation: 'complete', ticket: { ...moved.ticket, completed: true } });
      // The pill goes on showing that it awaits its merge.
      if (moved.snapshot.context.delivered && !ownWorkRecord(ws)) pointAt(ws, { ...moved.ticket, completed: true });
      const parent = moved.store.tickets.find(({ id }) => id === ticket.sliceOf);
      const text = joinLines(
        (moved.snapshot.context.commits || isCommitPending(ws, ticket.id)) && (await commitTicket(run.host, moved)),
        parent && (await activateNextOf(run.host, parent.id)),
      );
      await pruneCopies(ws);
      return text;
    },
  };
};
