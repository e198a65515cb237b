// The contents of the viewer's boxes.
import { PHASE_NAMES } from '../../machines/vocabulary.ts';
import { type Status, WAIT_WORDS } from '../../src/flow/status.ts';
import { oneLine } from '../../src/repo/text.ts';
import { CHECK_MARKS, type CheckStatus } from '../../src/ticket/activity.ts';
import { tokenCount } from '../../src/ticket/state-spend.ts';
import { fit, gauge, hanging, type Line, span, type Tone, widthOf } from './line.ts';
import { showsOnlyWork, type View } from './view.ts';

export interface Panel {
  readonly title: Line;
  readonly body: readonly Line[];
}

const CHECK_TONES: Readonly<Record<CheckStatus, Tone>> = {
  running: 'accent',
  passed: 'good',
  soft: 'warn',
  waived: 'warn',
  failed: 'bad',
};
const HEALTH_TONES: Readonly<Record<Status['health'], Tone>> = {
  ok: 'good',
  degraded: 'warn',
  overridden: 'warn',
  'handoff-denied': 'bad',
};

export function headerLine(view: View, width: number): Line {
  const { status, tokens, isSetUp } = view;
  const { ticket, route, enforcement } = status;
  const idle = showsOnlyWork(view) ? 'Unattended work' : 'No ticket is active';
  const absent = enforcement === 'broken' ? 'The ticket cannot be loaded' : isSetUp ? idle : 'Not set up here';
  const left = [span(' ADLC ', 'accent', true), span(` ${ticket ? oneLine(ticket.title) : absent}`, undefined, true)];
  const facts = [ticket && oneLine(ticket.id, 30), route, tokens > 0 && `${tokenCount(tokens)} tokens`].filter(Boolean);
  // When space is short, facts are dropped from the end. The id always stays, and then the title is cut.
  const right = facts.map((_, index) => [span(`  ${facts.slice(0, facts.length - index).join(' · ')} `, 'dim')]);
  const chosen = right.find((line) => widthOf(left) + widthOf(line) <= width) ?? right.at(-1) ?? [];
  return [...fit(left, width - widthOf(chosen)), ...chosen];
}

export function nowPanel({ status }: View, width: number): Panel {
  const { enforcement, phase, waitsFor, cause, warnings, next, health } = status;
  const wait = waitsFor ? ` ${WAIT_WORDS[waitsFor]}` : '';
  const place =
    phase === null ? 'Nothing in progress' : phase === 'done' ? 'Done' : `${phase} ${PHASE_NAMES[phase]}${wait}`;
  const tone: Tone = cause ? 'bad' : waitsFor ? 'warn' : phase === 'done' ? 'good' : 'accent';
  return {
    title: [
      enforcement === 'broken' ? span('Broken: every tool call is blocked', 'bad', true) : span(place, tone, true),
    ],
    body: [
      ...(cause ? hanging(span('✗', 'bad'), cause, width, undefined, 5) : []),
      ...(health === 'handoff-denied'
        ? hanging(span('✗', 'bad'), 'handoff-denied: only read-only tools work', width)
        : []),
      ...warnings.flatMap((warning) => hanging(span('!', 'warn'), warning, width)),
      ...next.flatMap((step, index) =>
        hanging(span('→', index === 0 ? 'accent' : 'dim'), step, width, index === 0 ? undefined : 'dim'),
      ),
    ],
  };
}

export function sessionLines({ status, bands }: View, width: number): Line[] {
  if (status.sessions.length === 0) return [[span('no pi session is running here', 'dim')]];
  return status.sessions.slice(0, 4).map(({ pid, health, percent }) => {
    const tone = (percent ?? 0) >= bands.handoff ? 'bad' : (percent ?? 0) >= bands.warn ? 'warn' : 'good';
    const bar = gauge((percent ?? 0) / 100, Math.max(4, Math.min(24, width - 40)), tone);
    return [
      span(`pi ${pid} `.padEnd(11), 'dim'),
      span('context ', 'dim'),
      ...bar,
      span(`${percent === null ? '–' : `${percent}%`} `.padStart(6)),
      span(health, HEALTH_TONES[health]),
    ];
  });
}

/** The checklist of the gate that is running, or that ran last. In P5 its rows are the lenses. */
export function gatePanel({ activity }: View): Panel | undefined {
  if (!activity || activity.checks.length === 0) return undefined;
  const { gate, checks, verdict } = activity;
  const column = Math.min(20, Math.max(...checks.map(({ name }) => widthOf([span(name)]))));
  const state = verdict
    ? span(verdict.ok ? ' passed' : ' failed', verdict.ok ? 'good' : 'bad')
    : span(' is running', 'accent');
  return {
    title: [span(gate, undefined, true), state],
    body: checks.map(({ name, status, detail }) => [
      span(`${CHECK_MARKS[status]} `, CHECK_TONES[status]),
      ...fit([span(name)], column),
      span(`  ${detail}`, 'dim'),
    ]),
  };
}
