// A verb is one subcommand. The adlc-pi program and the adlc_gate tool both run verbs.

import { resolve } from 'node:path';
import { parseArgs } from 'node:util';
import { AdlcError, didYouMean, type Host, type Outcome, portable, type Workspace } from '../../src/repo/index.ts';
import { activePointer, completeId, findTicket, loadWholeStore, type Ticket } from '../../src/ticket/index.ts';

// The words and flags that a verb takes. Both its parser and its usage are made from these.

export interface Parameter {
  /** The flag's name, without dashes. A positional word has none. */
  readonly flag?: string;
  /** How the usage shows the value. A flag without one is a switch. */
  readonly value?: string;
  /** This only marks the usage. The verb reports a missing value when it asks for it. */
  readonly isRequired?: boolean;
  readonly isRepeatable?: boolean;
  /** How many positional words the parameter stands for. */
  readonly words: number;
}

export const flag = (name: string, value?: string): Parameter => ({
  flag: name,
  value: value && `<${value}>`,
  words: 0,
});
export const word = (...names: string[]): Parameter => ({ value: `<${names.join('> <')}>`, words: names.length });
export const oneOf = (...choices: string[]): Parameter => ({ value: choices.join('|'), words: 1 });
export const required = (parameter: Parameter): Parameter => ({ ...parameter, isRequired: true });
export const repeatable = (parameter: Parameter): Parameter => ({ ...parameter, isRepeatable: true });

export const TICKET = flag('ticket', 'id');
export const STORE = flag('tickets', 'store');
export const DIR = flag('dir', 'path');
export const REASON = flag('reason', 'text');

export function describeParameter({ flag: name, value, isRequired, isRepeatable }: Parameter): string {
  const text = [name && `--${name}`, value].filter(Boolean).join(' ');
  return `${isRequired ? text : `[${text}]`}${isRepeatable ? '...' : ''}`;
}

export interface Reply {
  /** The exit code: 0 passed, 1 could not run, 2 the gate failed. */
  readonly code: 0 | 1 | 2;
  readonly text: string;
  readonly json?: unknown;
}

export interface Verb {
  readonly summary: string;
  readonly takes: readonly Parameter[];
  /** A second form, for a verb that can be called in two ways. */
  readonly orTakes?: readonly Parameter[];
  run(call: Call): Reply | Promise<Reply>;
}

export type Verbs = Readonly<Record<string, Verb>>;

export const verdict = (ok: boolean, text: string, json?: unknown): Reply => ({ code: ok ? 0 : 2, text, json });
export const replyOf = ({ ok, text, holds, hadNobodyToAsk }: Outcome): Reply => ({
  ...verdict(ok, text, { ok, message: text, holds }),
  ...(hadNobodyToAsk && { code: 1 }),
});

const formsOf = ({ takes, orTakes }: Verb): (readonly Parameter[])[] => (orTakes ? [takes, orTakes] : [takes]);
export const usageLines = (verb: Verb): string[] => formsOf(verb).map((form) => form.map(describeParameter).join(' '));
export const usageOf = (verb: Verb): string => usageLines(verb).join(' | ');

export function flagsOf(verb: Verb): Record<string, { type: 'string' | 'boolean'; multiple: boolean }> {
  const flags = [...formsOf(verb).flat(), flag('json')].flatMap(({ flag: name, value, isRepeatable = false }) =>
    name ? [[name, { type: value ? 'string' : 'boolean', multiple: isRepeatable }]] : [],
  );
  return Object.fromEntries(flags);
}

export interface Arguments {
  readonly words: readonly string[];
  readonly values: Readonly<Record<string, unknown>>;
}

const mostWords = (form: readonly Parameter[]): number =>
  form.reduce(
    (sum, { words, isRepeatable }) => sum + (words > 0 && isRepeatable ? Number.POSITIVE_INFINITY : words),
    0,
  );

export function parseArguments(verb: Verb, argv: readonly string[]): Arguments {
  const options = flagsOf(verb);
  const known = Object.keys(options).map((name) => `--${name}`);
  const unknown = argv
    .slice(0, argv.includes('--') ? argv.indexOf('--') : argv.length)
    .map((arg) => /^(--[\w-]+)(=|$)/.exec(arg)?.[1])
    .find((name) => name !== undefined && !known.includes(name));
  const usage = `Usage: ${usageOf(verb)}`;
  if (unknown) throw new AdlcError(`There is no flag ${unknown} here.${didYouMean(unknown, known)} ${usage}`);
  const { values, positionals: words } = parseArgs({ args: [...argv], options, allowPositionals: true });
  const most = Math.max(...formsOf(verb).map(mostWords));
  if (words.length > most) throw new AdlcError(`"${words[most]}" is one argument too many. ${usage}`);
  return { words, values };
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

  /** The ticket that a word or --ticket names. A unique prefix is enough. */
  ticket(typed: string | undefined = this.text('ticket')): string | undefined {
    return typed === undefined ? undefined : completeId(this.ws, typed.trim());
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

  /** A typed path in the form that the ledger stores. */
  portablePath(typed: string): string {
    return portable(this.ws, this.path(typed));
  }

  optionalPath(flag: string): string | undefined {
    return this.has(flag) ? this.path(this.required(flag)) : undefined;
  }
}

/** Returns the given id, or else the one in --ticket, or else that of the active ticket. */
export const ticketIdOf = (call: Call, given?: string): string | undefined =>
  call.ticket(given) ?? activePointer(call.ws)?.id;

export function namedTicket(call: Call, given?: string): Ticket {
  const id = ticketIdOf(call, given);
  if (id === undefined) throw new AdlcError('No ticket is active, so name one.');
  return findTicket(loadWholeStore(call.ws), id);
}
