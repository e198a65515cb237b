// A verb is a command line's worth of work. The adlc-pi program and the adlc_gate tool both run verbs.
import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { AdlcError } from '../base/errors.ts';
import { didYouMean } from '../base/text.ts';
import type { Host, Outcome } from '../workspace/host.ts';
import type { Workspace } from '../workspace/workspace.ts';

export interface Reply {
  /** Pass, operational error, or gate failed. */
  readonly code: 0 | 1 | 2;
  readonly text: string;
  readonly json?: unknown;
}

export interface Verb {
  readonly summary: string;
  /** What follows the verb's name. Its flags are read from here: `--flag`, `--flag <value>`, or `--flag <value>...`. */
  readonly usage: string;
  run(call: Call): Reply | Promise<Reply>;
}

export type Verbs = Readonly<Record<string, Verb>>;

export const verdict = (ok: boolean, text: string, json?: unknown): Reply => ({ code: ok ? 0 : 2, text, json });
export const replyOf = ({ ok, text }: Outcome): Reply => verdict(ok, text, { ok, message: text });

type FlagKinds = Record<string, { type: 'string' | 'boolean'; multiple: boolean }>;

export function flagsOf({ usage }: Verb): FlagKinds {
  const declared = [...`${usage} --json`.matchAll(/--([\w-]+)( <[^>]*>)?(\]?\.\.\.)?/g)];
  return Object.fromEntries(
    declared.map(([, name, value, many]) => [name, { type: value ? 'string' : 'boolean', multiple: Boolean(many) }]),
  );
}

export class Arguments {
  readonly words: readonly string[];
  readonly values: Readonly<Record<string, unknown>>;

  constructor(verb: Verb, argv: readonly string[]) {
    const options = flagsOf(verb);
    const end = argv.includes('--') ? argv.indexOf('--') : argv.length;
    const unknown = argv
      .slice(0, end)
      .map((arg) => /^--([\w-]+)(=|$)/.exec(arg)?.[1])
      .find((name) => name !== undefined && !Object.hasOwn(options, name));
    if (unknown)
      throw new AdlcError(
        `There is no flag --${unknown} here.${didYouMean(
          `--${unknown}`,
          Object.keys(options).map((name) => `--${name}`),
        )} Usage: ${verb.usage}`,
      );
    const { values, positionals } = parseArgs({ args: [...argv], options, allowPositionals: true });
    const named = verb.usage.replace(/--[\w-]+( <[^>]*>)?(\]?\.\.\.)?/g, '');
    const most = named.includes('...')
      ? Number.POSITIVE_INFINITY
      : Math.max(...named.split(' | ').map((form) => form.match(/<[^>]*>|[\w|]+/g)?.length ?? 0));
    if (positionals.length > most)
      throw new AdlcError(`"${positionals[most]}" is one argument too many. Usage: ${verb.usage}`);
    this.words = positionals;
    this.values = values;
  }
}

export class Call {
  readonly host: Host;
  readonly ws: Workspace;
  readonly cwd: string;
  readonly words: readonly string[];
  readonly #values: Arguments['values'];

  constructor(host: Host, cwd: string, { words, values }: Arguments) {
    this.host = host;
    this.ws = host.ws;
    this.cwd = cwd;
    this.words = words;
    this.#values = values;
  }

  has(flag: string): boolean {
    return this.#values[flag] !== undefined;
  }

  text(flag: string): string | undefined {
    return this.#values[flag] as string | undefined;
  }

  list(flag: string): string[] {
    return (this.#values[flag] as string[] | undefined) ?? [];
  }

  required(flag: string): string {
    const value = this.text(flag)?.trim();
    if (!value) throw new AdlcError(`--${flag} is required.`);
    return value;
  }

  number(flag: string, least = 0): number | undefined {
    const text = this.text(flag);
    const value = text?.trim() === '' ? Number.NaN : Number(text);
    if (text === undefined || (Number.isFinite(value) && value >= least)) return text === undefined ? undefined : value;
    throw new AdlcError(`--${flag} must be a number of at least ${least}, not "${text}".`);
  }

  word(index: number, what: string): string {
    const word = this.words[index];
    if (word === undefined) throw new AdlcError(`Name ${what}.`);
    return word;
  }

  /** Runs the action that the first word names. */
  dispatch(actions: Readonly<Record<string, () => Reply | Promise<Reply>>>): Reply | Promise<Reply> {
    const [names, typed = ''] = [Object.keys(actions), this.words[0]];
    const action = names.includes(typed) ? actions[typed] : undefined;
    if (!action) throw new AdlcError(`Name one of: ${names.join(', ')}.${typed && didYouMean(typed, names)}`);
    return action();
  }

  /** The absolute form of a path as it was typed. */
  path(typed: string): string {
    return resolve(this.cwd, typed.replaceAll('\\', '/'));
  }

  optionalPath(flag: string): string | undefined {
    return this.has(flag) ? this.path(this.required(flag)) : undefined;
  }
}
