// pi as the engine's host: its dialogs are the person, its models the reviewers.

import type { Usage } from '@earendil-works/pi-ai';
import type { ExtensionContext } from '@earendil-works/pi-coding-agent';
import { matchesKey } from '@earendil-works/pi-tui';
import { phaseOf } from '../machines/snapshot.ts';
import {
  attempt,
  type Host,
  held,
  joinBlocks,
  messageOf,
  type Outcome,
  type Person,
  printable,
  settingsOrDefaults,
} from '../src/repo/index.ts';
import { addSpend, type TicketState } from '../src/ticket/index.ts';
import { Children } from './children.ts';
import { showDialog } from './dialog.ts';
import { isWorker } from './process-state.ts';
import type { Session } from './session.ts';

/** The model to go back to in a phase that names none. It outlives a change of session, as the model itself may. */
let personsOwn: ExtensionContext['model'];
const lastNamed = new WeakMap<Session, string | undefined>();

/** It acts only when the name changes, so a model that the person picks stays until then. */
export async function followPhaseModel(session: Session, { snapshot }: TicketState): Promise<void> {
  const { pi, ctx, ws } = session;
  const phase = phaseOf(snapshot);
  const name = phase === null || phase === 'done' ? undefined : settingsOrDefaults(ws).models[phase];
  if (lastNamed.has(session) && lastNamed.get(session) === name) return;
  lastNamed.set(session, name);
  const [provider = '', ...id] = name?.split('/') ?? [];
  const model = name === undefined ? personsOwn : ctx.modelRegistry.find(provider, id.join('/'));
  personsOwn = name === undefined ? undefined : (personsOwn ?? ctx.model);
  const isSet = model !== undefined && (await pi.setModel(model));
  if (name !== undefined && !isSet)
    session.notifyOnce(
      `pi has no model "${name}", or no key for it, so ${phase} runs on the current model (see "models").`,
    );
}

/** An RPC client that never answers must not block the session for ever. */
const RPC_DIALOG_MS = 30 * 60_000;

export interface ToolRun {
  readonly signal: AbortSignal | undefined;
  readonly progress: (lines: readonly string[]) => void;
}

/** Runs an engine step. Inside a tool call, pi shows the progress and offers the abort; elsewhere we do. */
export async function withHost<T extends Outcome>(
  session: Session,
  step: (host: Host) => Promise<T> | T,
  tool?: ToolRun,
): Promise<Outcome & Partial<T> & { usage?: Usage }> {
  const { ctx, ws, footer } = session;
  session.supervisor?.flushSpend();
  const escaped = new AbortController();
  const signal = AbortSignal.any([escaped.signal, session.ended.signal, ...(tool?.signal ? [tool.signal] : [])]);
  let isAsking = false;
  const asking = <T>(dialog: () => Promise<T>): Promise<T> => {
    isAsking = true;
    footer.endProgress();
    session.draw();
    return dialog().finally(() => (isAsking = false));
  };
  const options = { signal, timeout: ctx.mode === 'rpc' ? RPC_DIALOG_MS : undefined };
  const choose: Person['choose'] = (title, choices) =>
    asking(() =>
      ctx.mode === 'tui'
        ? showDialog(ctx, printable(title), choices, signal)
        : ctx.ui.select(printable(title), [...choices], options),
    );
  const person: Person = {
    via: 'dialog',
    choose,
    confirm: async (title, body) =>
      ctx.mode === 'tui'
        ? (await choose(joinBlocks(title, body), ['Yes', 'No'])) === 'Yes'
        : (await asking(() => ctx.ui.confirm(printable(title), printable(body), options))) === true,
    write: (title) => asking(() => ctx.ui.input(printable(title), undefined, options)),
  };
  const stopListening = tool
    ? undefined
    : ctx.ui.onTerminalInput((keys) => void (!isAsking && matchesKey(keys, 'escape') && escaped.abort()));
  const models = new Children(session.pi, ctx, ws, ({ totalTokens: tokens, cost }) => {
    const { ticket, snapshot } = session.ticketState();
    if (ticket) attempt(() => addSpend(ws, ticket.id, phaseOf(snapshot) ?? '', { tokens, cost: cost.total }));
  });
  const isDriven = isWorker();
  const progress = tool?.progress ?? ((lines) => session.ended.signal.aborted || footer.showProgress(ctx, lines));
  try {
    await followPhaseModel(session, session.ticketState());
    return {
      ...(await step({ ws, person: ctx.hasUI && !isDriven ? person : undefined, isDriven, models, signal, progress })),
      usage: models.usage,
    };
  } catch (error) {
    return { ...(held(messageOf(error)) as T), usage: models.usage };
  } finally {
    stopListening?.();
    const { usage } = models;
    if (usage && !tool && ctx.model && !session.ended.signal.aborted)
      session.pi.appendUsage({ kind: 'adlc', provider: ctx.model.provider, model: ctx.model.id, usage });
    if (!session.ended.signal.aborted) await followPhaseModel(session, session.ticketState());
    footer.endProgress();
    session.health.refresh();
    session.draw();
  }
}
