// What the engine needs from whoever runs it: pi, or the adlc-pi program.

import { appendFileSync, mkdirSync, unlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { AdlcError, catching, isSystemError } from './errors.ts';
import { isWithin, listNames, lstat, readBytes, remove, type WriteOptions, writeAtomic } from './files.ts';
import { at } from './git.ts';
import { type JsonObject, sha256 } from './json.ts';
import { EVIDENCE } from './layout.ts';
import { ancestorTags, isRunning, PROCESS_TAG } from './processes.ts';
import { screenFile } from './secrets.ts';
import { everyLocalFolder, localPath, sharedPath, type Workspace } from './workspace.ts';

export interface Tokens {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly cachedTokens: number;
}

export interface ChildRequest {
  /** What several children share. pi marks the end of the system prompt for the provider's cache. */
  readonly system: string;
  /** The charter. */
  readonly prompt: string;
  /** What this child alone is told, after its charter. */
  readonly brief?: string;
  /** The JSON Schema of the submit tool's arguments. */
  readonly schema: JsonObject;
  /** The child is asked to mend any other answer. */
  isUsable(answer: unknown): boolean;
  /** `provider/model`, perhaps with `:level` for its thinking; the session's model when absent. */
  readonly model?: string;
  readonly signal?: AbortSignal;
}

export interface ChildReply {
  /** All of its usable answers as one, even where it then failed. */
  readonly submitted?: unknown;
  /** Why it could not finish, though its provider works: it was refused, or ran out of room, turns or time. */
  readonly unfinished?: string;
  /** Set where the provider gave no answer, after the retries that the person's settings allow. */
  readonly error?: string;
  readonly tokens: Tokens;
  readonly model: string;
}

/** Runs fresh agents that can read the repository and do nothing else. It limits how many run at once. */
export interface Models {
  run(request: ChildRequest): Promise<ChildReply>;
  /** The tokens that a child may use. Throws for a model that the host does not have. */
  contextWindow(model?: string): number;
}

/** How an answer was given. `command`: as a verb's argument, with nobody to ask. `plan`: by the yes to `work`'s plan. */
export type Via = 'dialog' | 'terminal' | '--yes' | 'command' | 'plan' | 'forge' | 'merge';

/** Each answer is undefined, or false, unless the person gave it. */
export interface Person {
  readonly via: Via;
  /** Where it is not git's user: an account on the forge. */
  readonly name?: string;
  confirm(title: string, body: string): Promise<boolean>;
  /**
   * The title's first line is the question, and the rest is what is decided. The affirmative option comes first.
   * Where it is long, `pages` is the same text in parts: a summary, and what may be read on request.
   */
  choose(title: string, options: readonly string[], pages?: readonly string[]): Promise<string | undefined>;
  write(title: string): Promise<string | undefined>;
}

/** A person who has said yes beforehand: they confirm, take the first option, and write no text. */
export const agreeing = (via: Via, name?: string): Person => ({
  via,
  name,
  confirm: async () => true,
  choose: async (_, options) => options[0],
  write: async () => undefined,
});

export interface Host {
  readonly ws: Workspace;
  /** Absent where no one can be asked. */
  readonly person?: Person;
  /** `adlc-pi work` runs this session. There is no person, but the work goes on after a run has ended. */
  readonly isDriven?: boolean;
  /** Absent outside pi. */
  readonly models?: Models;
  readonly signal?: AbortSignal;
  readonly progress?: (lines: readonly string[]) => void;
}

/** Why a gate held, as data. The kinds are in lifecycle/holds.ts. */
export interface HoldRecord {
  readonly kind: string;
  readonly evidence: JsonObject;
  readonly waivable: boolean;
  readonly waysOn: readonly string[];
  readonly message: string;
}

export interface Outcome {
  readonly ok: boolean;
  readonly text: string;
  /** A question was put to the person, or could not be, and has no answer. */
  readonly isUndecided?: boolean;
  /** There was nobody to put it to, which for a verb is a failure to run. */
  readonly hadNobodyToAsk?: boolean;
  /** Set where a gate ran. */
  readonly holds?: readonly HoldRecord[];
}

export const passed = (text: string): Outcome => ({ ok: true, text });
export const held = (text: string): Outcome => ({ ok: false, text });

export const undecided = (host: Host, what: string, verb: string): Outcome => ({
  ok: false,
  isUndecided: true,
  hadNobodyToAsk: !host.person,
  text: host.person
    ? `${what}: nothing changed.`
    : `${what}: no one could be asked here. The person runs \`adlc-pi ${verb}\` in a terminal (--yes in a script).`,
});

// Telling the person from the model, whose shell can start pi or adlc-pi too.

/** Inherited by whatever a model's call starts, so it also marks background jobs that outlive the call. */
const CALL_MARK = 'ADLC_PI_MODEL_CALL';

let nextCall = 0;
const inheritedMark = process.env[CALL_MARK];
const openCalls = new Set<string>();

/** Marks a model's call, or code that the model wrote, as running. Returns the function that ends the mark. */
export function beginCall(ws: Workspace): () => void {
  const marker = localPath(ws, 'calls', `${PROCESS_TAG}.${nextCall++}`);
  mkdirSync(localPath(ws, 'calls'), { recursive: true });
  writeFileSync(marker, '');
  openCalls.add(marker);
  process.env[CALL_MARK] = sharedPath(ws);
  return () => {
    openCalls.delete(marker);
    if (openCalls.size === 0 && inheritedMark === undefined) delete process.env[CALL_MARK];
    else if (openCalls.size === 0) process.env[CALL_MARK] = inheritedMark;
    catching(isSystemError, () => unlinkSync(marker));
  };
}

/**
 * Whether this process descends from a model's call in any worktree of the repository. A command can drop the mark
 * from its environment, so its ancestors are looked for among the callers too.
 */
export function isStartedByModel(ws: Workspace): boolean {
  if (inheritedMark === sharedPath(ws)) return true;
  const calls = everyLocalFolder(ws).flatMap((local) => listNames(join(local, 'calls')));
  return calls.length > 0 && ancestorTags().some((tag) => calls.some((call) => call.startsWith(`${tag}.`)));
}

/** A call in another worktree holds back only its own descendants, so that the person can go on while workers run. */
export const isCallInFlight = (ws: Workspace): boolean =>
  process.env[CALL_MARK] === sharedPath(ws) ||
  listNames(localPath(ws, 'calls')).some(isRunning) ||
  isStartedByModel(ws);

export function requirePerson(ws: Workspace, step: string): void {
  if (!isCallInFlight(ws)) return;
  throw new AdlcError(
    `Only the person may ${step}, and a model's tool call is running in this checkout, or started this command. If you are the person, try again when it has ended.`,
  );
}

// Two pi sessions may share a checkout. Each logs a hash, its receipt, of every protected file or entry that it writes.
// The other's guard then leaves that change alone, provided the writer was running before the guarded call began.

const receipted = new WeakSet<Workspace>();
const receiptsOf = (ws: Workspace, tag: string): string => localPath(ws, 'receipts', tag);

export function startIssuingReceipts(ws: Workspace): void {
  if (receipted.has(ws)) return;
  for (const folder of ['receipts', 'calls', 'sessions', 'spill']) {
    for (const name of listNames(localPath(ws, folder))) if (!isRunning(name)) remove(localPath(ws, folder, name));
  }
  mkdirSync(localPath(ws, 'receipts'), { recursive: true });
  appendFileSync(receiptsOf(ws, PROCESS_TAG), '');
  receipted.add(ws);
}

export const fileReceipt = (path: string, bytes: string | Uint8Array | undefined): string =>
  sha256(`${path}\0${bytes === undefined ? 'removed' : sha256(bytes)}`);

export function issueReceipts(ws: Workspace, receipts: readonly string[]): void {
  if (!receipted.has(ws)) return;
  mkdirSync(localPath(ws, 'receipts'), { recursive: true });
  appendFileSync(receiptsOf(ws, PROCESS_TAG), receipts.map((receipt) => `${receipt}\n`).join(''));
}

/** Notes which pi processes run now. The function returned gives the receipts that they have issued since. */
export function watchReceipts(ws: Workspace): () => Set<string> {
  const marks = listNames(localPath(ws, 'receipts')).map(
    (tag) => [receiptsOf(ws, tag), lstat(receiptsOf(ws, tag))?.size] as const,
  );
  return () => new Set(marks.flatMap(([path, size]) => readBytes(path)?.toString('latin1', size).split('\n') ?? []));
}

/** Writes one of the files that the model may not; `undefined` removes it. Evidence is screened for secrets. */
export function writeProtected(
  ws: Workspace,
  path: string,
  given: string | Uint8Array | undefined,
  options?: WriteOptions,
): void {
  const data = typeof given === 'string' && isWithin(path, EVIDENCE) ? screenFile(path, given) : given;
  issueReceipts(ws, [fileReceipt(path, data)]);
  if (data === undefined) remove(at(ws, path));
  else writeAtomic(at(ws, path), data, options);
}
