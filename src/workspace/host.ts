// What the engine needs from whoever runs it: pi, or the adlc-pi program.
import type { Models } from '../review/child.ts';
import type { Workspace } from './workspace.ts';

/** Each answer is undefined, or false, unless the person gave it. */
export interface Person {
  confirm(title: string, body: string): Promise<boolean>;
  /** The affirmative option comes first. */
  choose(title: string, options: readonly string[]): Promise<string | undefined>;
  write(title: string): Promise<string | undefined>;
}

export interface Host {
  readonly ws: Workspace;
  /** Absent where no one can be asked. */
  readonly person?: Person;
  /** Absent outside pi. */
  readonly models?: Models;
  readonly signal?: AbortSignal;
  readonly progress?: (lines: readonly string[]) => void;
}

export interface Outcome {
  readonly ok: boolean;
  readonly text: string;
}

export const passed = (text: string): Outcome => ({ ok: true, text });
export const held = (text: string): Outcome => ({ ok: false, text });

export const undecided = (host: Host, what: string, verb: string): Outcome =>
  held(
    host.person
      ? `${what}: nothing changed.`
      : `${what}: no one could be asked here. The person runs \`adlc-pi ${verb}\` in a terminal (--yes in a script).`,
  );
