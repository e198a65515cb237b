// The person dismisses a finding of the review.

import { keepDisplaced } from '../repo/displaced.ts';
import { remove } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { type Host, held, type Outcome, passed, undecided } from '../repo/host.ts';
import { bullets, escapeName, joinBlocks, joinLines, listFirst } from '../repo/text.ts';
import { requirePerson } from '../repo/workspace-authority.ts';
import { describeFinding, findingLabel } from '../ticket/ticket-text.ts';
import { recordAnswer } from './decision.ts';
import { describePosition } from './gates/lifecycle-gate-text.ts';
import { refreshTicket } from './lifecycle-refresh.ts';

export async function dismiss(
  host: Host,
  options: { finding?: string; reason?: string; ticket?: string },
): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'dismiss a finding');
  const { active } = await refreshTicket(ws, options.ticket);
  const { findings } = active.snapshot.context;
  const labels = findings.map(findingLabel);
  if (findings.length === 0) return held(`${escapeName(active.ticket.id)} has no open finding.`);
  const typed = options.finding?.toLowerCase();
  const byId = findings.filter(({ id }) => [typed, `f${typed}`].includes(id.toLowerCase()));
  const named =
    typed === undefined || byId.length > 0 ? byId : findings.filter(({ title }) => title.toLowerCase().includes(typed));
  if (typed !== undefined && named.length !== 1)
    return held(`"${options.finding}" does not name one open finding. There are:\n${bullets(labels)}`);
  const question = joinBlocks('Dismiss which finding?', ...findings.map(describeFinding));
  const finding = named[0] ?? findings[labels.indexOf((await person?.choose(question, labels)) ?? '')];
  if (!finding) return undecided(host, 'Not dismissed', 'dismiss <finding> --reason <text>');

  const { tests = [] } = finding;
  const title = joinLines(`Dismiss ${describeFinding(finding)}`, tests.length > 0 && 'Its test is taken out with it');
  const answer =
    options.reason === undefined
      ? await person?.write(`${title}\n\nWhy?`)
      : (await person?.confirm(`${title}?`, options.reason)) && options.reason;
  if (typeof answer !== 'string') return undecided(host, 'Not dismissed', `dismiss ${finding.id} --reason <text>`);
  // With the last finding gone, a blocked ticket has nothing left to wait for.
  const resumed = { type: 'person.resumed' } as const;
  const moved = await recordAnswer(host, active, [
    { type: 'person.dismissed', finding: finding.id, reason: answer.trim() || 'no reason given' },
    ...(findings.length === 1 && active.snapshot.can(resumed) ? [resumed] : []),
  ]);
  keepDisplaced(ws, tests);
  for (const path of tests) remove(at(ws, path));
  return passed(
    joinLines(
      `${finding.id} is dismissed, and later rounds will leave it be.`,
      tests.length > 0 && `Taken out of the rails: ${listFirst(tests)}. \`adlc-pi recover\` has a copy.`,
      // Without its test, the code is no longer what passed the P4 gate.
      describePosition(tests.length > 0 ? (await refreshTicket(ws, active.ticket.id)).active : moved),
    ),
  );
}
