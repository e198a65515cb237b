// What the engine needs from whoever runs it: pi, or the adlc-pi program.
import type { JsonObject } from './json.ts';
import type { Workspace } from './workspace.ts';

export interface Tokens {
  readonly inputTokens: number;
  readonly outputTokens: number;
  readonly cachedTokens: number;
}

export interface ChildRequest {
  /** What several children share. pi marks the end of the system prompt for the provider's cache. */
  readonly system: string;
  /** What this child alone is told. It ends with the charter. */
  readonly prompt: string;
  /** The JSON Schema of the submit tool's arguments. */
  readonly schema: JsonObject;
  /** `provider/model`; the session's model when absent. */
  readonly model?: string;
  readonly signal?: AbortSignal;
}

export interface ChildReply {
  /** The submit tool's arguments, if it was called. */
  readonly submitted?: unknown;
  readonly text: string;
  /** Set where the provider gave no answer, after the retries that the person's settings allow. */
  readonly error?: string;
  readonly tokens: Tokens;
  readonly model: string;
}

/** Runs fresh agents that can read the repository and do nothing else. It limits how many run at once. */
export interface Models {
  run(request: ChildRequest): Promise<ChildReply>;
  /** In tokens. Throws for a model that the host does not have. */
  contextWindow(model?: string): number;
}

/** How an answer was given. `command`: as a verb's argument, with nobody to ask. `plan`: by the yes to `work`'s plan. */
export type Via = 'dialog' | 'terminal' | '--yes' | 'command' | 'plan';

/** Each answer is undefined, or false, unless the person gave it. */
export interface Person {
  readonly via: Via;
  confirm(title: string, body: string): Promise<boolean>;
  /**
   * The title's first line is the question, and the rest is what is decided. The affirmative option comes first.
   * Where it is long, `pages` is the same text in parts: a summary, and what may be read on request.
   */
  choose(title: string, options: readonly string[], pages?: readonly string[]): Promise<string | undefined>;
  write(title: string): Promise<string | undefined>;
}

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
