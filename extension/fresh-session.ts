// Starting the model from a command, in this pi session or in a fresh one: for the build, and for a handoff.

import { setTimeout as sleep } from 'node:timers/promises';
import type { ExtensionCommandContext, ExtensionContext } from '@earendil-works/pi-coding-agent';
import { type Handoff, prepareHandoff } from '../src/guard/index.ts';
import { attempt, clip, fenced, passed, requirePerson } from '../src/repo/index.ts';
import { withHost } from './host.ts';
import { beginSwitch, endSwitch, latestSession } from './process-state.ts';
import type { Session } from './session.ts';

const START_PATIENCE_MS = 3000;

/** Sets the model going from a command. The command lasts until the run has begun; with no UI, until it has ended. */
export async function kickOff({ pi }: Session, ctx: ExtensionCommandContext, send: () => void): Promise<void> {
  const started = Promise.withResolvers<void>();
  const stopListening = pi.on('agent_start', () => started.resolve());
  send();
  await Promise.race([started.promise, sleep(START_PATIENCE_MS, undefined, { ref: false })]);
  stopListening();
  if (!ctx.hasUI) await ctx.waitForIdle();
}

const BUILD_PROMPT = 'Build the active ticket. Its rails are written and frozen: read them, then make them pass.';

/** pi opens a new session on its default model and thinking level, so those that the person picked are set again. */
function switchSession(
  { pi }: Session,
  ctx: ExtensionCommandContext,
  options: NonNullable<Parameters<ExtensionCommandContext['newSession']>[0]>,
): Promise<{ cancelled: boolean }> {
  const [model, level] = [ctx.model, pi.getThinkingLevel()];
  const withSession: typeof options.withSession = async (fresh) => {
    const isSame = fresh.model?.provider === model?.provider && fresh.model?.id === model?.id;
    if (model && !isSame && !(await latestSession()?.setModel(model)))
      fresh.ui.notify(
        `${model.provider}/${model.id} has no key now, so this session uses the default model.`,
        'warning',
      );
    latestSession()?.setThinkingLevel(level);
    await options.withSession?.(fresh);
  };
  beginSwitch();
  return ctx
    .newSession({ ...options, withSession, parentSession: ctx.sessionManager.getSessionFile() })
    .finally(endSwitch);
}

export async function startFreshBuild(session: Session, ctx: ExtensionCommandContext): Promise<void> {
  if (!session.ticketState().snapshot.hasTag('builds') || session.ticketState().snapshot.hasTag('paused'))
    return session.notify('/adlc-build starts the build of a ticket in P4.', 'warning');
  await ctx.waitForIdle();
  const { cancelled } = await switchSession(session, ctx, {
    withSession: (fresh) => fresh.sendUserMessage(BUILD_PROMPT),
  });
  if (cancelled) session.pi.sendUserMessage(BUILD_PROMPT);
}

/** What was said, without tool output. */
function conversationOf(ctx: ExtensionContext): string {
  const said = ctx.sessionManager.getBranch().flatMap((entry) => {
    if (entry.type === 'compaction') return `summary: ${entry.summary}`;
    if (entry.type !== 'message' || (entry.message.role !== 'user' && entry.message.role !== 'assistant')) return [];
    const { role, content } = entry.message;
    const parts =
      typeof content === 'string'
        ? [content]
        : content.map((part) =>
            part.type === 'text'
              ? part.text
              : part.type === 'toolCall'
                ? clip(`${part.name} ${JSON.stringify(part.arguments)}`, 200)
                : '',
          );
    return `${role}: ${parts.join(' ')}`;
  });
  return said.join('\n');
}

const kickoffOf = ({ brief }: Handoff): string =>
  `You take over from an earlier session. Read the files that matter before you rely on them, then carry on.\n\n${fenced('Its brief', brief)}`;

export async function handOff(session: Session, ctx: ExtensionCommandContext, note: string): Promise<void> {
  const { ws, health, id } = session;
  requirePerson(ws, 'hand a session off');
  await ctx.waitForIdle();
  health.refresh();
  const conversation = conversationOf(ctx);
  const takesOver = conversation === '' && health.canTakeOver;
  let handoff: Handoff | undefined;
  const outcome = await withHost(session, async (host) => {
    host.progress?.(['Writing the brief…']);
    handoff = await prepareHandoff(host, takesOver ? undefined : { session: id, conversation }, note);
    return passed('');
  });
  if (!handoff) return session.notify(`The handoff did not happen, and can be run again: ${outcome.text}`, 'error');
  const prepared = handoff;
  const resumeIn = (consumer: string): string | undefined => {
    const { value: trouble, error } = attempt(() => prepared.resumeIn(consumer));
    return error === undefined
      ? trouble && `The handoff is done, but is not in the ledger: ${trouble}`
      : `The resume failed; run /adlc-handoff again. ${error}`;
  };
  if (takesOver) {
    session.notifyOnce(resumeIn(id));
    return kickOff(session, ctx, () => session.pi.sendUserMessage(kickoffOf(prepared)));
  }
  health.markHandedOff();
  let trouble: string | undefined;
  const { cancelled } = await switchSession(session, ctx, {
    setup: async (manager) => {
      trouble = resumeIn(manager.getSessionId());
    },
    withSession: (fresh) => {
      if (trouble) fresh.ui.notify(trouble, 'warning');
      return fresh.sendUserMessage(kickoffOf(prepared));
    },
  });
  if (cancelled)
    session.notify(
      'Another extension kept the fresh session from opening. The brief is saved: run /adlc-handoff again.',
      'warning',
    );
}
