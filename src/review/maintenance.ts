import { attempt } from '../repo/errors.ts';
import { bullets, listFirst, plural } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { verifyLedger } from '../ticket/ledger-verify.ts';
import { clusterFindings, describeCluster } from './lessons.ts';
import { markMaintained } from './lessons-maintenance-clock.ts';
import { findSkillRot } from './lessons-skill-rot.ts';

/** Runs the deterministic checks, and returns what needs attention. */
export function maintain(ws: Workspace): string | undefined {
  markMaintained(ws);
  const checks = [
    (): string | false => {
      const { valid, message } = verifyLedger(ws, true);
      return !valid && message;
    },
    (): string | false => {
      const { unbanked } = clusterFindings(ws);
      return unbanked.length > 0 && `lesson-foundry: no lesson yet for ${listFirst(unbanked.map(describeCluster), 3)}`;
    },
    (): string | false => {
      const { stale } = findSkillRot(ws);
      const claims = stale.map(({ file, problem }) => `${problem} (${file})`);
      return claims.length > 0 && `skill-rot: ${plural(claims.length, 'stale claim')}: ${listFirst(claims, 3)}`;
    },
  ];
  const problems = checks.map(attempt).flatMap(({ value, error }) => value || error || []);
  return problems.length === 0
    ? undefined
    : `ADLC maintenance found:\n${bullets(problems)}\n/adlc-maintain has the model work through them.`;
}
