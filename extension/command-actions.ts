// What each slash command does: call the engine, say the outcome, and set the model going where it is its turn.

import type { ExtensionCommandContext } from '@earendil-works/pi-coding-agent';
import { ticketMeta } from '../machines/snapshot.ts';
import { AdlcError } from '../src/base/errors.ts';
import { lstat } from '../src/base/files.ts';
import { programCommand } from '../src/base/package.ts';
import { joinLines } from '../src/base/text.ts';
import { at } from '../src/git/repo.ts';
import { resolveAsPi } from '../src/guard/tool-path.ts';
import { override } from '../src/health/health-gate.ts';
import { accept } from '../src/lifecycle/acceptance.ts';
import { approveSpec } from '../src/lifecycle/approval.ts';
import { dismiss, next } from '../src/lifecycle/next.ts';
import { parsePhase, rollback } from '../src/lifecycle/rollback.ts';
import { describeStatus, statusOf } from '../src/lifecycle/status.ts';
import { editTicket, parseRoute, pickTicket, putAside, triage } from '../src/lifecycle/triage.ts';
import { init } from '../src/setup/init.ts';
import { sourceOfThisCopy, workflowFor } from '../src/setup/workflow.ts';
import { hasStore } from '../src/tickets/store.ts';
import { stillFrame } from '../src/view/frame.ts';
import { plain } from '../src/view/line.ts';
import { readView } from '../src/view/view.ts';
import { requirePerson } from '../src/workspace/authority.ts';
import { type Host, held, type Outcome, passed } from '../src/workspace/host.ts';
import { WORKFLOW } from '../src/workspace/layout.ts';
import { NOTICE } from './briefing.ts';
import { handOff, startFreshBuild, wantsFreshBuild } from './fresh-session.ts';
import { withHost } from './host.ts';
import { kickOff } from './kick-off.ts';
import { paint } from './renderers.ts';
import type { Runtime } from './runtime.ts';

type Ctx = ExtensionCommandContext;

const pathIn = (typed: string, ctx: Ctx): string | undefined =>
  typed ? resolveAsPi(typed.replace(/^(["'])(.*)\1$/, '$2'), ctx.cwd) : undefined;

async function scaffold({ ws, person }: Host, offersWorkflow: boolean): Promise<Outcome> {
  requirePerson(ws, 'set a repository up');
  const { scaffold: made, test } = init(ws);
  const asks = offersWorkflow && !lstat(at(ws, WORKFLOW));
  if (
    asks &&
    (await person?.confirm(
      'Add a GitHub workflow?',
      `${WORKFLOW} checks every pull request's rails, tickets and ledger.`,
    ))
  ) {
    const source =
      sourceOfThisCopy() ??
      (await person?.write('Where can CI install adlc-pi from? For example git+https://…#<commit>'));
    if (source?.trim()) made.add(WORKFLOW, workflowFor(source));
    else
      made.warnings.push('No workflow was added: it needs a source. `adlc-pi init --ci --source <url>` adds it later.');
  }
  return passed(
    joinLines(
      made.describe(),
      test && `The test command is \`${test}\`.`,
      offersWorkflow && 'Next: /adlc-ticket new <request>.',
    ),
  );
}

export class CommandActions {
  readonly #runtime: Runtime;

  constructor(runtime: Runtime) {
    this.#runtime = runtime;
  }

  async #say(step: (host: Host) => Promise<Outcome> | Outcome): Promise<Outcome> {
    const { session } = this.#runtime;
    const outcome = await withHost(session, step);
    session.isOn();
    session.notify(outcome.text, outcome.ok ? 'info' : 'warning');
    return outcome;
  }

  /** A step after which the model carries on, if the ticket moved and the next gate is the model's to pass. */
  async #step(ctx: Ctx, step: (host: Host) => Promise<Outcome>): Promise<void> {
    const { session } = this.#runtime;
    const before = session.ticketState();
    const { text } = await this.#say(step);
    if (session.ended.signal.aborted) return;
    const now = session.ticketState();
    const hasMoved = now.snapshot.value.ticket !== before.snapshot.value.ticket || now.ticket?.id !== before.ticket?.id;
    if (
      !hasMoved ||
      !ticketMeta(now.snapshot).gate ||
      !ctx.model ||
      !ctx.isIdle() ||
      session.health.snapshot(now).hasTag('denied')
    )
      return;
    if (await wantsFreshBuild(session, before, now)) return startFreshBuild(session, ctx);
    const content = `The person took a step. ${text}\n\nCarry on with the current phase.`;
    await kickOff(session, ctx, () =>
      session.pi.sendMessage({ customType: NOTICE, content, display: false }, { triggerTurn: true }),
    );
  }

  async init(): Promise<void> {
    await this.#say((host) => scaffold(host, true));
  }

  async ticket(args: string, ctx: Ctx): Promise<void> {
    const { session } = this.#runtime;
    const request = /^new(?:\s+([\s\S]*))?$/.exec(args);
    if (args === 'off') await this.#say(putAside);
    else if (args === 'edit')
      await this.#say((host) => editTicket(host, (json) => ctx.ui.editor('The active ticket', json)));
    else if (!request) {
      const { ok } = await this.#say((host) => pickTicket(host, args || undefined));
      if (ok && ctx.hasUI && ticketMeta(session.ticketState().snapshot).decision === 'triage')
        await this.triage('', ctx);
    } else {
      const wanted = request[1] ?? (await ctx.ui.input('What should be done?'));
      if (!wanted?.trim()) throw new AdlcError('Say what you want: /adlc-ticket new <request>');
      if (!hasStore(session.ws) && !(await this.#say((host) => scaffold(host, false))).ok) return;
      const message = `${wanted}\n\nDraft an ADLC ticket for this with adlc_ticket, after reading enough of the code to name its scope and rails.`;
      await kickOff(session, ctx, () => session.pi.sendUserMessage(message, { deliverAs: 'followUp' }));
    }
  }

  async show(): Promise<void> {
    const { session } = this.#runtime;
    session.notify(describeStatus(statusOf(session.ws)));
  }

  triage(args: string, ctx: Ctx): Promise<void> {
    return this.#step(ctx, (host) => triage(host, args ? parseRoute(args) : undefined));
  }

  next(_: string, ctx: Ctx): Promise<void> {
    return this.#step(ctx, (host) => next(host));
  }

  approveSpec(args: string, ctx: Ctx): Promise<void> {
    return this.#step(ctx, (host) => approveSpec(host, pathIn(args, ctx)));
  }

  accept(args: string, ctx: Ctx): Promise<void> {
    return this.#step(ctx, (host) => accept(host, { packet: pathIn(args, ctx) }));
  }

  async rollback(args: string): Promise<void> {
    const words = args.split(/\s+/).filter((word) => word !== '' && word !== '--files');
    await this.#say((host) =>
      rollback(host, {
        phase: words.length > 0 ? parsePhase(words.join(' ')) : undefined,
        files: /(^|\s)--files(\s|$)/.test(args),
      }),
    );
  }

  async dismiss(args: string): Promise<void> {
    const [, id, reason] = /^(F?\d+)\s+(.+)$/is.exec(args) ?? [];
    await this.#say((host) => dismiss(host, { finding: id ?? (args || undefined), reason }));
  }

  build(_: string, ctx: Ctx): Promise<void> {
    return startFreshBuild(this.#runtime.session, ctx);
  }

  async status(_: string, ctx: Ctx): Promise<void> {
    const { session } = this.#runtime;
    const width = Math.min(100, (process.stdout.columns || 84) - 4);
    const lines = stillFrame(readView(session.ws), width).map((line) =>
      ctx.mode === 'tui' ? paint(line, ctx.ui.theme) : plain(line),
    );
    const frame = [...lines, '', `For a live view, run this in another terminal: ${programCommand()} status`].join(
      '\n',
    );
    if (ctx.hasUI) ctx.ui.notify(frame, 'info');
    else session.notify(frame);
  }

  async handoff(args: string, ctx: Ctx): Promise<void> {
    const { session } = this.#runtime;
    if (!hasStore(session.ws)) throw new AdlcError('This repository does not use ADLC yet. Run /adlc-init first.');
    await handOff(session, ctx, args);
  }

  async override(reason: string): Promise<void> {
    const { session } = this.#runtime;
    await this.#say(async ({ ws, person }) => {
      requirePerson(ws, 'override the build gate');
      const snapshot = session.health.snapshot(session.ticketState());
      if (!snapshot.can({ type: 'person.overrode' }))
        return held(
          snapshot.hasTag('denied')
            ? 'No override lifts a deny. Run /adlc-handoff.'
            : 'There is nothing to override in this session.',
        );
      if (!reason) return held('Give the reason, which goes on the record: /adlc-override <reason>');
      if (!(await person?.confirm('Build on in this degraded session?', `On the record: ${reason}`)))
        return held('Not overridden. With no UI, set ADLC_BUILD_GATE_BYPASS=1.');
      override(ws, session.health, session.ticketState(), reason);
      return passed('The override is on the record, and the build can go on.');
    });
  }
}
