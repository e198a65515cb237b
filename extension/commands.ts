// The person's slash commands: their names, help and completions.
import type { ExtensionAPI } from '@earendil-works/pi-coding-agent';
import type { AutocompleteItem } from '@earendil-works/pi-tui';
import { rollbackTargets } from '../machines/snapshot.ts';
import { PHASE_NAMES, ROUTE_HINTS, ROUTES } from '../machines/vocabulary.ts';
import { attempt, messageOf } from '../src/base/errors.ts';
import { oneLine } from '../src/base/text.ts';
import { loadStore } from '../src/tickets/store.ts';
import { isCompleted } from '../src/tickets/ticket.ts';
import type { CommandActions } from './command-actions.ts';
import { renderVerdict, textOf, VERDICT } from './renderers.ts';
import type { Session, SessionFor } from './session.ts';

type Choice = readonly [value: string, description: string];

interface Command {
  readonly description: string;
  readonly action: keyof CommandActions;
  readonly choices?: (session: Session) => readonly Choice[];
}

export const COMMANDS: Readonly<Record<string, Command>> = {
  'adlc-init': { description: 'Set this repository up for ADLC', action: 'init' },
  'adlc-ticket': {
    description: 'Pick, draft, edit or put aside a ticket: [id | new <request> | edit | off]',
    action: 'ticket',
    choices: ({ ws }) => [
      ['new', 'draft a ticket from a request'],
      ['edit', 'edit the active ticket'],
      ['off', 'deactivate it'],
      ...(attempt(() => loadStore(ws).tickets).value ?? [])
        .filter((ticket) => !isCompleted(ticket))
        .map(({ id, title }): Choice => [id, title]),
    ],
  },
  ticket: { description: 'Show the ticket, its phase, the session’s health, and what is next', action: 'show' },
  'adlc-triage': {
    description: 'Confirm the ticket’s route: <route>',
    action: 'triage',
    choices: () => ROUTES.map((route) => [route, ROUTE_HINTS[route]]),
  },
  'adlc-next': { description: 'Take the next step: run the gate, waive, decide or resume', action: 'next' },
  'adlc-approve-spec': { description: 'Approve and freeze the spec: [path]', action: 'approveSpec' },
  'adlc-accept': { description: 'Accept or reject the reviewed result: [packet]', action: 'accept' },
  'adlc-rollback': {
    description: 'Go back to an earlier phase: [phase] [--files]',
    action: 'rollback',
    choices: (session) =>
      rollbackTargets(session.standing().snapshot).flatMap((phase): Choice[] => [
        [phase, PHASE_NAMES[phase]],
        [`${phase} --files`, 'and restore its files'],
      ]),
  },
  'adlc-dismiss': {
    description: 'Set a review finding aside: [finding] [reason]',
    action: 'dismiss',
    choices: (session) => session.standing().snapshot.context.findings.map(({ id, title }) => [id, title]),
  },
  'adlc-build': { description: 'Start the build in a fresh session', action: 'build' },
  'adlc-status': { description: 'Show the viewer’s frame', action: 'status' },
  'adlc-handoff': { description: 'Move the work to a fresh session, with a brief: [note]', action: 'handoff' },
  'adlc-override': { description: 'Let a degraded session build a high-risk ticket: <reason>', action: 'override' },
};

export function registerCommands(pi: ExtensionAPI, sessionFor: SessionFor): void {
  let current: Session | undefined;
  pi.on('session_start', (_, ctx) => {
    current = sessionFor(ctx);
  });
  for (const [name, { description, action, choices }] of Object.entries(COMMANDS)) {
    pi.registerCommand(name, {
      description,
      getArgumentCompletions: (typed): AutocompleteItem[] | null => {
        const matching =
          (current && choices?.(current))?.filter(([value]) => value.toLowerCase().startsWith(typed.toLowerCase())) ??
          [];
        // A list that stays open on a complete word would swallow the Enter that sends it.
        const isComplete = current && choices?.(current).some(([value]) => value === typed);
        return matching.length === 0 || isComplete
          ? null
          : matching.map(([value, hint]) => ({ value, label: oneLine(value), description: oneLine(hint, 80) }));
      },
      handler: async (args, ctx) => {
        const session = sessionFor(ctx);
        try {
          await (await session.runtime()).commands[action](args.trim(), ctx);
        } catch (error) {
          session.notify(messageOf(error), 'error');
        }
      },
    });
  }
  pi.registerMessageRenderer<{ ok: boolean }>(VERDICT, ({ content, details }, { expanded }, theme) =>
    renderVerdict(textOf(content), details?.ok === true, expanded, theme, 1),
  );
}
