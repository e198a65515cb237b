// The model's tools. They are registered only in a repository that has a ticket store.
import type { AgentToolResult, ExtensionAPI } from '@earendil-works/pi-coding-agent';
import { type Static, type TSchema, Type } from 'typebox';
import { ROUTES } from '../machines/vocabulary.ts';
import { MODEL_GATES } from '../ui/verbs/model-gates.ts';
import type { ToolRun } from './host.ts';
import { toolRenderers } from './renderers.ts';
import type { ToolActions } from './tool-actions.ts';

const text = (description: string) => Type.String({ description });
const list = (description: string) => Type.Array(Type.String(), { description });

/** Some models send "" for every field that they do not use, also where a list or a flag belongs. */
const withoutBlanks = (args: unknown): unknown =>
  JSON.parse(JSON.stringify(args ?? {}), (key, value) =>
    value === '' && /^(scope|rails|after|markers|files|delete|ties|tests)$/.test(key)
      ? key === 'delete'
        ? false
        : []
      : value,
  );

export function registerTools(pi: ExtensionAPI, actions: () => Promise<ToolActions>): void {
  const register = <S extends TSchema>(
    name: string,
    description: string,
    parameters: S,
    act: (actions: ToolActions, args: Static<S>, run: ToolRun) => Promise<AgentToolResult<unknown>>,
  ): void =>
    pi.registerTool({
      name,
      label: name,
      description,
      parameters,
      prepareArguments: (args) => withoutBlanks(args) as Static<S>,
      // A gate must not run beside a call that is still changing files.
      executionMode: 'sequential',
      ...toolRenderers(name),
      execute: async (_id, args, signal, onUpdate) => {
        const progress = (lines: readonly string[]): void =>
          onUpdate?.({ content: [{ type: 'text', text: lines.join('\n') }], details: {} });
        return act(await actions(), args, { signal, progress });
      },
    });

  register(
    'adlc_ticket',
    'Draft an ADLC ticket for the person to confirm. In P0, gives the active ticket its scope, rails and route: leave out title and body. In P2, drafts a slice of the active ticket.',
    Type.Object({
      title: Type.Optional(Type.String()),
      body: Type.Optional(text('What must be true when it is done, for a reader who has not seen this conversation')),
      scope: list('Globs of the files that the build may change'),
      rails: list(
        'Globs of the test files that are written first and then frozen whole. Rust tests inside a source file need no entry',
      ),
      route: Type.Optional(
        Type.Unsafe<(typeof ROUTES)[number]>({
          type: 'string',
          enum: ROUTES,
          description:
            'trivial: no new tests; bounded: tests first; substantial: a spec first; architectural: a spec with alternatives',
        }),
      ),
      after: Type.Optional(list('Ids of tickets that must be done first')),
      category: Type.Optional(Type.String()),
      risk: Type.Optional(text('"high" for auth, money, data loss and the like')),
    }),
    (actions, args, run) => actions.ticket(args, run),
  );
  register(
    'adlc_advance',
    'Run the gate of the current ADLC phase, and move one step if it passes.',
    Type.Object({
      ties: Type.Optional(
        Type.Array(
          Type.Object({
            criterion: text('Its number in the ADLC notice'),
            tests: list('Its own tests, each as "<test file> > <title>"'),
          }),
          { description: 'In P3: which tests check which criterion' },
        ),
      ),
      summary: Type.Optional(
        text(
          'In P4: a commit subject in the style of the git log, a blank line, and a few sentences for a teammate on what you changed and decided. Once the ticket was reopened, only on what you did about that',
        ),
      ),
    }),
    (actions, { ties, summary }, run) => actions.advance({ ties, summary }, run),
  );
  register(
    'adlc_prosecute',
    'In P5: have fresh reviewers attack the whole change until no finding survives.',
    Type.Object({
      base: Type.Optional(text('An earlier commit to review from')),
      ticket: Type.Optional(Type.String()),
    }),
    (actions, { base, ticket }, run) =>
      actions.advance({ only: 'review', base: base || undefined, ticket: ticket || undefined }, run),
  );
  register(
    'adlc_propose',
    'Ask the person for an exception: a wider scope, a marker, or an exact change to a frozen rail, the spec or a file that the phase has closed. They see your reason and the diff, and answer at once. A yes applies it.',
    Type.Object({
      reason: text('Why the ticket needs this, for the person'),
      scope: Type.Optional(list('Globs to add to the scope')),
      markers: Type.Optional(list('Suppressions to allow, such as @ts-expect-error')),
      files: Type.Optional(
        Type.Array(
          Type.Object({
            path: Type.String(),
            content: Type.Optional(text('The whole new file')),
            oldText: Type.Optional(text('Or: text that stands once in the file, to be replaced by newText')),
            newText: Type.Optional(Type.String()),
            delete: Type.Optional(Type.Boolean()),
          }),
        ),
      ),
    }),
    (actions, args, run) => actions.propose(args, run),
  );
  register(
    'adlc_gate',
    `Run an ADLC check without recording it: ${Object.keys(MODEL_GATES).join(', ')}.`,
    Type.Object({ gate: Type.String(), args: Type.Optional(list('Command-line arguments; ["--help"] lists them')) }),
    (actions, { gate, args = [] }, run) => actions.gate(gate, args, run),
  );
}
