// The toolkit's verbs. Each group is loaded only when one of its verbs is run.

import { ticketMeta } from '../../machines/snapshot.ts';
import { AdlcError, didYouMean, type Host, type Outcome, pretty } from '../../src/repo/index.ts';
import { loadTicketState } from '../../src/ticket/index.ts';
import { MODEL_GATES } from './model-gates.ts';
import { Call, parseArguments, usageOf, type Verb, type Verbs } from './verb.ts';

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

// adlc_gate: the verbs that the model may run. They only read and judge, so the model cannot record evidence.

const CLOSED_FLAG = /^(record.*|.*cmd|dir|tickets|out|out-dir|gh|authorize)$/;

export async function runGateForModel(
  host: Host,
  cwd: string,
  gate: string,
  argv: readonly string[],
): Promise<Outcome> {
  const names = Object.keys(MODEL_GATES);
  const verb = names.includes(gate) ? await findVerb(TOOLKIT, gate) : undefined;
  if (!verb)
    throw new AdlcError(`adlc_gate does not run "${gate}".${didYouMean(gate, names)} It runs: ${names.join(', ')}.`);
  if (argv.includes('--help')) return { ok: true, text: `${gate} ${usageOf(verb)}\n${verb.summary}` };
  const args = parseArguments(verb, argv);
  const actions = MODEL_GATES[gate] ?? [];
  if (actions.length > 0 && !actions.includes(args.words[0] ?? ''))
    throw new AdlcError(`Through adlc_gate, ${gate} takes only: ${actions.join(', ')}.`);
  const mayWrite =
    ['lessons', 'anything'].includes(ticketMeta(loadTicketState(host.ws).snapshot).writes) &&
    /lesson|rejection/.test(gate);
  const closed = Object.keys(args.values).find((flag) => CLOSED_FLAG.test(flag) || (flag === 'write' && !mayWrite));
  if (closed)
    throw new AdlcError(
      `adlc_gate does not take --${closed} here: it records nothing and runs no command of yours. Evidence is recorded by adlc_advance.`,
    );
  const { code, text, json } = await verb.run(new Call(host, cwd, args));
  return { ok: code === 0, text: args.values.json && json !== undefined ? pretty(json) : text };
}
