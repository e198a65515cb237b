// The person's slash commands: their names, help and completions.

import type { ExtensionAPI } from '@earendil-works/pi-coding-agent';
import type { ChoiceKind, CommandActions } from './command-actions.ts';
import type { LazySession } from './events.ts';
import { passOn } from './process-state.ts';

type Command = readonly [action: keyof CommandActions, description: string, completesTo?: ChoiceKind];

export const COMMANDS: Readonly<Record<string, Command>> = {
  'adlc-init': ['init', 'Set this repository up for ADLC'],
  'adlc-ticket': ['ticket', 'Pick, draft, edit or put aside a ticket: [id | new <request> | edit | off]', 'ticket'],
  ticket: ['show', 'Show the ticket, its phase, the session’s health, and what is next'],
  'adlc-triage': ['triage', 'Confirm the ticket’s route: <route>', 'route'],
  'adlc-next': ['next', 'Take the next step: run the gate, waive, decide or resume'],
  'adlc-approve-spec': ['approveSpec', 'Approve and freeze the spec: [path]'],
  'adlc-accept': ['accept', 'Accept or reject the reviewed result: [packet]'],
  'adlc-rollback': ['rollback', 'Go back to an earlier phase: [phase] [--files]', 'phase'],
  'adlc-dismiss': ['dismiss', 'Set a review finding aside: [finding] [reason]', 'finding'],
  'adlc-amend': ['amend', 'Change your mind, or reopen a done ticket: [done ticket] <what changed>'],
  'adlc-build': ['build', 'Start the build in a fresh session'],
  'adlc-status': ['status', 'Show the viewer’s frame'],
  'adlc-handoff': ['handoff', 'Move the work to a fresh session, with a brief: [note]'],
  'adlc-override': ['override', 'Let a degraded session build a high-risk ticket: <reason>'],
};

export function registerCommands(pi: ExtensionAPI, lazy: LazySession): void {
  for (const [name, [action, description, completesTo]] of Object.entries(COMMANDS)) {
    pi.registerCommand(name, {
      description,
      getArgumentCompletions: (typed) => {
        const matching =
          (completesTo && lazy.current?.choices(completesTo))?.filter(([value]) =>
            value.toLowerCase().startsWith(typed.toLowerCase()),
          ) ?? [];
        // A list that stays open on a complete word would swallow the Enter that sends it.
        if (matching.length === 0 || matching.some(([value]) => value === typed)) return null;
        return matching.map(([value, hint]) => ({ value, label: value, description: hint }));
      },
      handler: async (args, ctx) => {
        const lifetime = await lazy.get(ctx);
        if (lifetime.session.ended.signal.aborted) return passOn(`/${name} ${args}`);
        const { commands } = lifetime.runtime;
        await commands[action](args.trim(), ctx).catch((error: Error) =>
          lifetime.session.notify(error.message, 'error'),
        );
      },
    });
  }
}
