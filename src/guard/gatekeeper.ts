// Every tool call of one session passes here twice: before it runs, and after.

import { phaseOf } from '../../machines/snapshot.ts';
import {
  bullets,
  escapeName,
  FORGE_TOKENS,
  type JsonObject,
  joinLines,
  type LogEntry,
  listFirst,
  log,
  messageOf,
  noteEdits,
  oneLine,
  operationInProgress,
  REBASE_IN_PROGRESS,
  settingsOrDefaults,
  type Workspace,
} from '../repo/index.ts';
import { captureBehaviorFor, differingKeys, hashRails, idleRailsNotice, railsOf, takeFreeze } from '../tests/index.ts';
import {
  type ActiveTicket,
  isActive,
  loadTicketState,
  recordSteps,
  rememberModelStrays,
  requireTicket,
  type TicketState,
  takeBase,
} from '../ticket/index.ts';
import { judgeScript, judgeTool, namedPaths, READ_ONLY_TOOLS, targetOf } from './before.ts';
import { type CallEffects, EffectCheck } from './effect-check.ts';
import { fenceOf } from './fence.ts';
import { Advisor } from './health/flail.ts';
import { buildRefusal, denial, type SessionHealth } from './health/session-health.ts';
import { keyOf, type Policy, realPath } from './policy.ts';
import {
  EVERYWHERE,
  guardedZones,
  MAX_MOUNTS,
  onlyMovesHistory,
  sandboxed,
  sandboxProblem,
  type Zone,
} from './sandbox.ts';
import { readScript, type Script } from './shell/script.ts';

// A ticket that was activated by hand has no steps yet. It is adopted at P4, just before its first write or step.

export const awaitsAdoption = ({ steps, snapshot }: ActiveTicket): boolean =>
  steps.length === 0 && snapshot.hasTag('enforcing');

/** Returns what the person should know about the freeze, if anything. */
export async function adopt(ws: Workspace, active: ActiveTicket): Promise<string> {
  // Work in scope that is already under way belongs to the ticket, and so reaches its review.
  const base = await takeBase(ws, active.ticket);
  const freeze = await takeFreeze(ws, active.ticket);
  try {
    await recordSteps(ws, active, [{ type: 'ticket.adopted', base, freeze }]);
  } catch (error) {
    const anotherWasFirst = requireTicket(ws, active.ticket.id).steps.length > 0;
    if (anotherWasFirst) return '';
    throw error;
  }
  return joinLines(idleRailsNotice(ws, freeze), await captureBehaviorFor({ ws }, active.ticket, 'before'));
}

/** Our own tools watch the commands that they run, and codemode touches no file but through nested calls. */
const SELF_WATCHED = new Set([
  'adlc_ticket',
  'adlc_advance',
  'adlc_prosecute',
  'adlc_gate',
  'adlc_propose',
  'codemode',
]);
const MAX_UNRESOLVED = 5;

export interface ToolCall {
  readonly id: string;
  readonly parentId?: string;
  readonly tool: string;
  readonly input: JsonObject;
  readonly cwd: string;
}

/** What to put before a result, which makes it an error, and what to put after it. */
export interface Inspection {
  readonly failure?: string;
  readonly note?: string;
}

/** What the session has seen under one ticket. */
class TicketMemory {
  readonly advisor = new Advisor();
  readonly changed = new Set<string>();
  readonly strays = new Set<string>();
  /** Refusals in the current phase, by what was refused. */
  readonly unresolved = new Map<string, string>();
  readonly ticket: string | undefined;
  phase: string | null = null;

  constructor(ticket?: string) {
    this.ticket = ticket;
  }
}

/** A script in codemode writes only through its nested calls, which pass here themselves. */
const mayWrite = ({ tool, input, cwd }: ToolCall): boolean =>
  tool === 'bash' ? !readScript(String(input.command), cwd).onlyReads : tool !== 'codemode';

export class Gatekeeper {
  /** The model has been handed an issue's words, before any ticket is active. */
  readsIssue = false;
  readonly #ws: Workspace;
  readonly #health: SessionHealth;
  readonly #notifyOnce: (text: string) => void;
  readonly #effects: EffectCheck;
  /** A script can swallow a nested call's error, so its own result repeats it. */
  readonly #nestedFailures = new Map<string, string[]>();
  /** By call, the commands that only write the files they name. Another extension may still swap one for something else. */
  readonly #simpleCommands = new Map<string, unknown>();
  readonly #began = Date.now();
  /** When each running call began. */
  readonly #starts = new Map<string, number>();
  /** The same for the calls that have ended, with their end. */
  readonly #pastSpans: [from: number, to: number][] = [];
  #isMidRebase = false;
  #wantsSandbox = false;
  #last: TicketState | undefined;
  memory = new TicketMemory();

  constructor(ws: Workspace, health: SessionHealth, notifyOnce: (text: string) => void) {
    this.#ws = ws;
    this.#health = health;
    this.#notifyOnce = notifyOnce;
    this.#effects = new EffectCheck(ws, notifyOnce);
  }

  ticketState(): TicketState {
    const loaded = this.#effects.stateInForce ?? loadTicketState(this.#ws);
    // Halfway through a rebase the ticket's own files are older ones, or missing.
    const isMidRebase =
      loaded !== this.#last && this.#last?.snapshot.hasTag('enforcing') && operationInProgress(this.#ws).onto;
    const state = (isMidRebase && this.#last) || loaded;
    this.#isMidRebase = Boolean(isMidRebase);
    this.#last = state;
    if (state.snapshot.hasTag('locked')) return state;
    if (state.ticket?.id !== this.memory.ticket) this.memory = new TicketMemory(state.ticket?.id);
    if (phaseOf(state.snapshot) !== this.memory.phase) {
      this.memory.unresolved.clear();
      this.memory.advisor.beginPhase();
    }
    this.memory.phase = phaseOf(state.snapshot);
    return state;
  }

  lastTicketState(): TicketState {
    return this.#last ?? this.ticketState();
  }

  #fail(call: ToolCall, kind: LogEntry['kind'], text: string, subject: string): string {
    const { unresolved } = this.memory;
    log(this.#ws, kind, text, this.memory.ticket);
    unresolved.delete(subject);
    unresolved.set(subject, text);
    if (unresolved.size > MAX_UNRESOLVED) unresolved.delete(unresolved.keys().next().value ?? '');
    if (call.parentId)
      this.#nestedFailures.set(call.parentId, [...(this.#nestedFailures.get(call.parentId) ?? []), text]);
    return `GATE FAILED: ${text}`;
  }

  #target({ tool, input, cwd }: ToolCall): string | undefined {
    const absolute = targetOf(tool, input, cwd);
    return absolute && keyOf(this.#ws, realPath(absolute));
  }

  /** Returns why the call must not run. A shell command may be rewritten in place to run in the sandbox. */
  async admit(call: ToolCall): Promise<string | undefined> {
    const refuse = (text: string, subject: string = text): string =>
      this.#fail(call, 'refused', `${call.tool} did not run. ${escapeName(text)}`, subject);
    const reads = READ_ONLY_TOOLS.has(call.tool);
    if (!reads) this.#starts.set(call.id, Date.now());
    const isQuiet = await this.#effects.lifecycleFilesAreQuiet();
    let state = isQuiet && !this.#isMidRebase ? this.lastTicketState() : this.ticketState();
    this.#health.observeCall(state, isQuiet);
    // A grant expires with no change to any file.
    if (!isQuiet || this.#health.state.hasTag('granted')) this.#health.refresh();
    if (!isQuiet) this.#wantsSandbox = settingsOrDefaults(this.#ws).sandbox;
    const healthBefore = this.#health.state;
    const denied = reads ? undefined : denial(this.#health, () => mayWrite(call));
    if (denied) return refuse(denied);
    if (state.snapshot.hasTag('locked')) {
      return refuse(
        `The active ticket cannot be loaded: ${state.snapshot.context.cause} ${operationInProgress(this.#ws).onto ? REBASE_IN_PROGRESS : 'The person fixes that, or runs /adlc-ticket off.'}`,
      );
    }
    if (reads || SELF_WATCHED.has(call.tool)) return undefined;
    const unfit = buildRefusal(this.#ws, this.#health, state);
    if (unfit) return refuse(unfit);
    const adopted = isActive(state) && awaitsAdoption(state) && this.#ws.gitDir && !operationInProgress(this.#ws).onto;
    if (adopted && isActive(state)) {
      this.#notifyOnce(await adopt(this.#ws, state));
      state = this.ticketState();
    }

    const target = this.#target(call);
    const script = call.tool === 'bash' ? readScript(String(call.input.command), call.cwd) : undefined;
    // An adoption, spending a grant and recording a bypass all change guarded files.
    const isSynced = !adopted && !healthBefore.hasTag('granted') && !healthBefore.hasTag('unfit');
    const command = script?.onlyWritesNamedFiles === false ? String(call.input.command) : undefined;
    const named = script && namedPaths(this.#ws, script);
    const { policy, alias } = await this.#effects.open(call.id, state, { target, named, command }, isSynced);
    const refusal =
      (script
        ? judgeScript(policy, script, (born) => this.#mayBeModels(born, state))
        : judgeTool(policy, call.tool, call.input, call.cwd, target)) ??
      (alias === undefined ? undefined : policy.guardedRefusal(`${target}`, policy.guardedKindOf(alias) ?? 'rail'));
    if (refusal) {
      await this.#effects.cancel(call.id);
      if (refusal.kind === 'scope') this.memory.advisor.sawOutOfScope(refusal.path);
      return refuse(refusal.text, refusal.path);
    }
    if (script) call.input.command = this.#confined(String(call.input.command), script, policy);
    if (script?.onlyWritesNamedFiles) this.#simpleCommands.set(call.id, call.input.command);
    return undefined;
  }

  /** Of the ticket's time before this session, nothing is known. */
  #mayBeModels(born: number, { snapshot }: TicketState): boolean {
    const ticketBegan = ((snapshot.context.base?.at || Number.POSITIVE_INFINITY) + 1) * 1000;
    return (
      (born >= ticketBegan && born < this.#began) || this.#pastSpans.some(([from, to]) => born >= from && born <= to)
    );
  }

  #confined(command: string, script: Script, policy: Policy): string {
    const inner = policy.active && this.#wantsSandbox && !onlyMovesHistory(script) ? this.#guardedZones(policy) : [];
    const withholds =
      policy.active || this.readsIssue || settingsOrDefaults(this.#ws).forge.kind || this.ticketState().ticket;
    const tokens = withholds ? FORGE_TOKENS.filter((name) => this.#ws.env[name]) : [];
    const bare = tokens.length > 0 ? `unset ${tokens.join(' ')}; ${command}` : command;
    const fence = fenceOf(this.#ws);
    if (fence?.isEnforced) return fence.wrap(bare, inner);
    return inner.length > 0 ? sandboxed([EVERYWHERE, ...inner], bare) : bare;
  }

  #guardedZones(policy: Policy): Zone[] {
    const problem = sandboxProblem();
    if (problem) {
      this.#notifyOnce(`The sandbox is off, because ${problem}. The checks before and after each call still run.`);
      return [];
    }
    const zones = guardedZones(policy);
    if (zones.length > MAX_MOUNTS)
      this.#notifyOnce(
        `The sandbox mounts at most ${MAX_MOUNTS} paths; the check after each call covers the other rails. A rail that names a whole folder takes one mount.`,
      );
    return zones.slice(0, MAX_MOUNTS);
  }

  #remember(target: string | undefined, { changed, strays, unchecked, began }: CallEffects): string[] {
    const { memory } = this;
    const firstEdits = changed.filter((path) => !memory.changed.has(path));
    if (memory.ticket) noteEdits(this.#ws, memory.ticket, firstEdits, began);
    for (const path of changed) {
      memory.changed.add(path);
      memory.unresolved.delete(path);
    }
    if (target !== undefined && changed.includes(target)) memory.advisor.sawEdit(target);
    const fresh = strays.filter((path) => !memory.strays.has(path));
    for (const path of fresh) memory.strays.add(path);
    for (const gap of unchecked) this.#notifyOnce(gap);
    if (fresh.length === 0) return [...unchecked];
    rememberModelStrays(this.#ws, memory.ticket ?? '', fresh);
    memory.advisor.sawOutOfScope(fresh[0] ?? '');
    const report = `Changed outside what this ticket may write now: ${listFirst(fresh)}. That is left as it is, since it may be the person’s. If it is yours, undo it: a change outside the scope holds the P4 gate.`;
    log(this.#ws, 'stray', report, this.memory.ticket);
    return [report, ...unchecked];
  }

  /** Never throws: a check that failed is itself a failure of the call. */
  async inspect(call: ToolCall, errorText: string | undefined): Promise<Inspection> {
    const nested = this.#nestedFailures.get(call.id) ?? [];
    this.#nestedFailures.delete(call.id);
    try {
      const target = this.#target(call);
      const onlyWritesNamedFiles =
        this.#simpleCommands.has(call.id) && this.#simpleCommands.get(call.id) === call.input.command;
      const effects = await this.#effects.close(call.id, target, onlyWritesNamedFiles);
      const notes = effects ? this.#remember(target, effects) : [];
      const note = notes.length > 0 ? `ADLC: ${notes.join(' ')}` : undefined;
      if (errorText !== undefined && !call.parentId) this.memory.advisor.sawError(errorText);
      const violations = [...new Set([...nested, ...(effects?.violations ?? []).map(escapeName)])];
      if (violations.length === 0) return { note };
      const wayOut =
        effects?.violations.length &&
        'If a test is wrong, propose the change with adlc_propose. `adlc-pi recover` brings back what was displaced, should it be the person’s.';
      const list = violations.length === 1 ? violations[0] : `\n${bullets(violations, 10)}`;
      return { note, failure: this.#fail(call, 'restored', joinLines(list, wayOut || undefined), violations[0] ?? '') };
    } catch (error) {
      const text = `The check after this call failed, so guarded files may have changed: ${oneLine(messageOf(error), 400)}. Tell the person, and stop.`;
      return { failure: this.#fail(call, 'restored', text, 'check') };
    }
  }

  /** For a call that ended, with or without a result. */
  release(id: string): Promise<void> {
    const start = this.#starts.get(id);
    if (start !== undefined) this.#pastSpans.push([start, Date.now() + 1]);
    this.#starts.delete(id);
    this.#simpleCommands.delete(id);
    return this.#effects.cancel(id);
  }

  /** Reads the files ahead of the next call. A failure here will come up again in that call, where it blocks. */
  async prepare(sweeps = false): Promise<void> {
    const state = this.ticketState();
    if (state.snapshot.hasTag('enforcing')) await this.#effects.prepare(state, sweeps).catch(() => {});
  }

  /** The frozen rails that changed between calls, by the person's hand or a background job's. Each is named once. */
  async driftedRails(): Promise<string[]> {
    await this.prepare();
    const state = this.ticketState();
    const suspects = new Set(this.#effects.changedBetweenCalls);
    this.#effects.changedBetweenCalls.clear();
    const { freeze } = state.snapshot.context;
    if (suspects.size === 0 || !isActive(state) || !freeze || state.steps.length === 0) return [];
    return differingKeys(
      freeze.rails,
      hashRails(this.#ws, railsOf(this.#ws, state.ticket, freeze), freeze.rails),
    ).filter((path) => suspects.has(path));
  }

  uncommitted(): string[] {
    return this.#effects.uncommitted();
  }

  dispose(): Promise<void> {
    return this.#effects.dispose();
  }
}
