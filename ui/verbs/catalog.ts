// The toolkit's verbs. Each group is loaded only when one of its verbs is run.
import type { Verb, Verbs } from './verb.ts';

export interface VerbGroup {
  readonly title: string;
  readonly names: readonly string[];
  load(): Promise<{ verbs: Verbs }>;
}

export const TOOLKIT: readonly VerbGroup[] = [
  { title: 'Tickets', names: ['ticket'], load: () => import('./ticket.ts') },
  { title: 'The ledger', names: ['gate-manifest', 'redact'], load: () => import('./manifest.ts') },
  {
    title: 'Evidence',
    names: ['run', 'revision', 'prosecute', 'review-tally', 'behavior-diff'],
    load: () => import('./evidence.ts'),
  },
  {
    title: 'Rails',
    names: ['tests', 'rails-guard', 'hollow-test'],
    load: () => import('./rails.ts'),
  },
  { title: 'A branch', names: ['verify', 'rails-guard-ci'], load: () => import('./proof.ts') },
  {
    title: 'Shaping',
    names: ['preflight', 'spec-lint', 'parallax', 'premortem', 'coldstart', 'merge-forecast', 'model-router'],
    load: () => import('./shaping.ts'),
  },
  { title: 'Lessons', names: ['lesson-foundry', 'rejection-mining', 'skill-rot'], load: () => import('./lessons.ts') },
  { title: 'Session health', names: ['handoff', 'build-gate', 'flail-detector'], load: () => import('./health.ts') },
];

export async function findVerb(groups: readonly VerbGroup[], name: string): Promise<Verb | undefined> {
  return (await groups.find(({ names }) => names.includes(name))?.load())?.verbs[name];
}
