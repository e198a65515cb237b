// What each slash command does: call the engine, say the outcome, and set the model going where it is its turn.

import { existsSync } from 'node:fs';
import type { ExtensionCommandContext } from '@earendil-works/pi-coding-agent';
import { rollbackTargets } from '../machines/snapshot.ts';
import { PHASE_NAMES, ROUTE_HINTS, ROUTES } from '../machines/vocabulary.ts';
import {
  accept,
  approveSpec,
  dismiss,
  editTicket,
  namedRequest,
  next,
  parsePhase,
  parseRoute,
  pickTicket,
  putAside,
  reopen,
  reopeningIn,
  rollback,
  type Supervisor,
  triage,
} from '../src/flow/index.ts';
import { overrideBuildGate, resolveAsPi } from '../src/guard/index.ts';
import {
  AdlcError,
  attempt,
  fenced,
  type Host,
  joinBlocks,
  type Outcome,
  oneLine,
  programCommand,
} from '../src/repo/index.ts';
import { completeId, describeStatus, hasStore, isCompleted, loadStore, statusOf } from '../src/ticket/index.ts';
import { setUpRepository } from '../ui/setup/init.ts';
import { stillFrame } from '../ui/viewer/frame.ts';
import { plain } from '../ui/viewer/line.ts';
import { readView } from '../ui/viewer/view.ts';
import { handOff, kickOff, startFreshBuild } from './fresh-session.ts';
import { withHost } from './host.ts';
import { paint } from './renderers.ts';
import type { Session } from './session.ts';

type Ctx = ExtensionCommandContext;

/** People mention a file as `@file`, but a file's own name may begin so too. */
function pathIn(typed: string, ctx: Ctx): string | undefined {
  if (!typed) return undefined;
  const resolved = (word: string): string => resolveAsPi(word.replace(/^(["'])(.*)\1$/, '$2'), ctx.cwd);
  return resolved(existsSync(resolved(typed)) ? typed : typed.replace(/^@/, ''));
}

export class CommandActions {
  readonly #session: Session;
  readonly #supervisor: Supervisor;

  constructor(session: Session, supervisor: Supervisor) {
    this.#session = session;
    this.#supervisor = supervisor;
  }

  async #say(step: (host: Host) => Promise<Outcome> | Outcome): Promise<Outcome> {
    const session = this.#session;
    const outcome = await withHost(session, step);
    session.isOn();
    session.notify(outcome.text, outcome.ok ? 'info' : 'warning');
    return outcome;
  }

  /** After every step of the person's, the model carries on if the next gate is its to pass. */
  async #step(ctx: Ctx, step: (host: Host) => Promise<Outcome>): Promise<void> {
    const [session, supervisor] = [this.#session, this.#supervisor];
    const before = session.ticketState();
    const { ok, text } = await this.#say((host) => supervisor.step(host, () => step(host)));
    // In mid-run, the run's end opens the fresh session, and its next call tells the model.
    if (session.ended.signal.aborted || !ctx.isIdle()) return;
    const turn = supervisor.turnAfterStep(before, ok);
    if (!ctx.model || turn === 'person') return;
    if (turn === 'fresh session') return startFreshBuild(session, ctx);
    await kickOff(session, ctx, () =>
      session.tellModel(`The person took a step. ${text}\n\nCarry on with the current phase.`, true),
    );
  }

  async #prompt(ctx: Ctx, message: string, deliverAs: 'steer' | 'followUp'): Promise<void> {
    await kickOff(this.#session, ctx, () => this.#session.pi.sendUserMessage(message, { deliverAs }));
  }

  async init(): Promise<void> {
    await this.#say((host) => setUpRepository(host, true));
  }

  async ticket(args: string, ctx: Ctx): Promise<void> {
    const session = this.#session;
    const request = /^new(?:\s+([\s\S]*))?$/.exec(args);
    if (args === 'off') await this.#say(putAside);
    else if (args === 'edit')
      await this.#step(ctx, (host) => editTicket(host, (form) => ctx.ui.editor('The active ticket', form)));
    else if (!request) await this.#step(ctx, (host) => pickTicket(host, args ? completeId(host.ws, args) : undefined));
    else {
      const wanted = request[1] ?? (await ctx.ui.input('What should be done?'));
      if (!wanted?.trim()) throw new AdlcError('Say what you want: /adlc-ticket new <request>');
      if (!hasStore(session.ws) && !(await this.#say((host) => setUpRepository(host, false))).ok) return;
      const issue = await namedRequest(session.ws, wanted);
      const known = issue && loadStore(session.ws).tickets.find(({ id }) => id === issue.id);
      if (known) return this.#step(ctx, (host) => pickTicket(host, known.id));
      this.#supervisor.expectDraft(issue);
      const message = joinBlocks(
        issue ? fenced('The issue', joinBlocks(issue.title, issue.body)) : wanted,
        `Draft an ADLC ticket for this with adlc_ticket, after reading enough of the code to name its scope and rails.${issue ? ' Its title and body will be those of the issue.' : ''}`,
      );
      await this.#prompt(ctx, message, 'followUp');
    }
  }

  async show(): Promise<void> {
    const session = this.#session;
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

  async rollback(args: string, ctx: Ctx): Promise<void> {
    const words = args.split(/\s+/).filter((word) => word !== '' && word !== '--files');
    await this.#step(ctx, (host) =>
      rollback(host, {
        phase: words.length > 0 ? parsePhase(words.join(' ')) : undefined,
        files: /(^|\s)--files(\s|$)/.test(args),
      }),
    );
  }

  async dismiss(args: string, ctx: Ctx): Promise<void> {
    const [, id, reason] = /^(F?\d+)\s+(.+)$/is.exec(args) ?? [];
    await this.#step(ctx, (host) => dismiss(host, { finding: id ?? (args || undefined), reason }));
  }

  async amend(args: string, ctx: Ctx): Promise<void> {
    const done = await reopeningIn(this.#session.ws, args);
    if (done) {
      const comment = done.comment || (await ctx.ui.input('What must change? Leave it empty to check your own edits.'));
      return comment === undefined ? undefined : this.#step(ctx, (host) => reopen(host, { ...done, comment }));
    }
    const change = args || (await ctx.ui.input('What has changed?'))?.trim();
    if (!change) throw new AdlcError('Say what has changed: /adlc-amend <what changed>');
    await this.#prompt(ctx, this.#supervisor.invite(change), 'steer');
  }

  build(_: string, ctx: Ctx): Promise<void> {
    return startFreshBuild(this.#session, ctx);
  }

  async status(_: string, ctx: Ctx): Promise<void> {
    const session = this.#session;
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
    const session = this.#session;
    if (!hasStore(session.ws)) throw new AdlcError('This repository does not use ADLC yet. Run /adlc-init first.');
    await handOff(session, ctx, args);
  }

  override(reason: string, ctx: Ctx): Promise<void> {
    const session = this.#session;
    return this.#step(ctx, (host) => overrideBuildGate(host, session.health, session.ticketState(), reason));
  }
}

// What slash commands' arguments complete to.

export type Choice = readonly [value: string, description: string];
export type ChoiceKind = 'ticket' | 'route' | 'phase' | 'finding';

export const CHOICES: Readonly<Record<ChoiceKind, (session: Session) => readonly Choice[]>> = {
  ticket: ({ ws }) => [
    ['new', 'draft a ticket from a request, or from an issue: new #12'],
    ['edit', 'edit the active ticket'],
    ['off', 'deactivate it'],
    ...(attempt(() => loadStore(ws).tickets).value ?? [])
      .filter((ticket) => !isCompleted(ticket))
      .map(({ id, title }): Choice => [oneLine(id), oneLine(title, 80)]),
  ],
  route: () => ROUTES.map((route) => [route, ROUTE_HINTS[route]]),
  phase: (session) =>
    rollbackTargets(session.ticketState().snapshot).flatMap((phase): Choice[] => [
      [phase, PHASE_NAMES[phase]],
      [`${phase} --files`, 'and restore its files'],
    ]),
  finding: (session) =>
    session.ticketState().snapshot.context.findings.map(({ id, title }) => [id, oneLine(title, 80)]),
};
