// The person dismisses a finding of the review.

import { bullets, escapeName } from '../base/text.ts';
import { recordSteps } from '../state/steps.ts';
import { describeFinding } from '../state/ticket-text.ts';
import { requirePerson } from '../workspace/authority.ts';
import { type Host, held, type Outcome, passed, undecided } from '../workspace/host.ts';
import { describePosition } from './gate-text.ts';
import { refreshTicket } from './refresh.ts';

export async function dismiss(
  host: Host,
  options: { finding?: string; reason?: string; ticket?: string },
): Promise<Outcome> {
  const { ws, person } = host;
  requirePerson(ws, 'dismiss a finding');
  const { active } = await refreshTicket(ws, options.ticket);
  const { findings } = active.snapshot.context;
  const labels = findings.map((finding) => describeFinding({ ...finding, advice: '' }));
  if (findings.length === 0) return held(`${escapeName(active.ticket.id)} has no open finding.`);
  const typed = options.finding?.toLowerCase();
  const byId = findings.filter(({ id }) => [typed, `f${typed}`].includes(id.toLowerCase()));
  const named =
    typed === undefined || byId.length > 0 ? byId : findings.filter(({ title }) => title.toLowerCase().includes(typed));
  if (typed !== undefined && named.length !== 1)
    return held(`"${options.finding}" does not name one open finding. There are:\n${bullets(labels)}`);
  const finding = named[0] ?? findings[labels.indexOf((await person?.choose('Dismiss which finding?', labels)) ?? '')];
  if (!finding) return undecided(host, 'Not dismissed', 'dismiss <finding> --reason <text>');

  const title = `Dismiss ${describeFinding(finding)}`;
  const answer =
    options.reason === undefined
      ? await person?.write(`${title}\n\nWhy?`)
      : (await person?.confirm(`${title}?`, options.reason)) && options.reason;
  if (typeof answer !== 'string') return undecided(host, 'Not dismissed', `dismiss ${finding.id} --reason <text>`);
  const moved = await recordSteps(ws, active, [
    { type: 'person.dismissed', finding: finding.id, reason: answer.trim() || 'no reason given' },
  ]);
  return passed(`${finding.id} is dismissed, and later rounds will leave it be.\n${describePosition(moved)}`);
}
