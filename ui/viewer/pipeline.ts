import { PHASE_NAMES, PHASES, type Phase } from '../../machines/vocabulary.ts';
import { type Status, type Step, skippedPhases, wentBack } from '../../src/ticket/index.ts';
import { duration, fit, type Line, span, type Tone } from './line.ts';

export interface Stage {
  readonly phase: Phase;
  readonly state: 'done' | 'current' | 'held' | 'skipped' | 'sent back' | 'ahead';
  /** Time spent in it, up to the last step. */
  readonly ms: number;
  /** When the ticket came into it, if it is there now. */
  readonly since?: number;
}

const LOOKS: Readonly<Record<Stage['state'], readonly [mark: string, tone: Tone]>> = {
  done: ['✓', 'good'],
  current: ['●', 'accent'],
  held: ['◆', 'warn'],
  skipped: ['–', 'dim'],
  'sent back': ['↺', 'warn'],
  ahead: ['○', 'dim'],
};
const SHORT_NAMES: Readonly<Record<Phase, string>> = {
  P0: 'triage',
  P1: 'spec',
  P2: 'plan',
  P3: 'rail',
  P4: 'build',
  P5: 'review',
  P6: 'accept',
  P7: 'distill',
};

export const PIPELINE_LEGEND = '✓ done  ● current  ◆ waits for you  – skipped  ↺ sent back  ○ ahead';

export function stagesOf(steps: readonly Step[], { phase: now, waiting }: Pick<Status, 'phase' | 'waiting'>): Stage[] {
  const skipped = skippedPhases(steps, PHASES);
  const times = steps.map(({ ts }) => Date.parse(ts));
  return PHASES.map((phase) => {
    const stayAfter = (index: number): number => (times[index + 1] ?? times[index] ?? 0) - (times[index] ?? 0);
    const ms = steps.reduce((sum, step, index) => sum + (step.phase === phase ? stayAfter(index) : 0), 0);
    const wasReached = steps.some((step) => step.phase === phase);
    if (phase === now) return { phase, state: waiting ? 'held' : 'current', ms, since: times.at(-1) };
    if ((now !== null && phase < now) || waiting === 'merge')
      return { phase, state: skipped.includes(phase) || !wasReached ? 'skipped' : 'done', ms };
    return { phase, state: wasReached && steps.some((_, index) => wentBack(steps, index)) ? 'sent back' : 'ahead', ms };
  });
}

export function timeIn({ state, ms, since }: Stage, now: number): string {
  if (state === 'ahead' || state === 'skipped') return state === 'skipped' ? 'skip' : '';
  return duration(ms + (since === undefined ? 0 : now - since));
}

export function pipelineLines(stages: readonly Stage[], width: number, now: number): Line[] {
  const column = Math.min(20, Math.floor((width - 1) / stages.length));
  const names = column >= 12 ? PHASE_NAMES : SHORT_NAMES;
  const row = (cell: (stage: Stage, index: number) => Line): Line => [
    span(' '),
    ...stages.flatMap((stage, index) => fit(cell(stage, index), column)),
  ];
  const isHere = ({ state }: Stage): boolean => state === 'current' || state === 'held';
  const toneOf = (stage: Stage): Tone | undefined =>
    isHere(stage) ? LOOKS[stage.state][1] : stage.state === 'done' ? undefined : 'dim';
  return [
    row((stage, index) => {
      const [mark, tone] = LOOKS[stage.state];
      const isPassed = stage.state === 'done' || stage.state === 'skipped';
      const link = index === stages.length - 1 || column < 7 ? '' : ` ${(isPassed ? '━' : '─').repeat(column - 6)}`;
      return [
        span(`${mark}${column > 4 ? ' ' : ''}${stage.phase}`, tone, isHere(stage)),
        span(link, isPassed ? 'good' : 'dim'),
      ];
    }),
    row((stage) => [span(names[stage.phase], toneOf(stage), isHere(stage))]),
    row((stage) => [span(timeIn(stage, now), 'dim')]),
  ];
}
