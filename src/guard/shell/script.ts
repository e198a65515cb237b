// The adapter around the bash parser: a script becomes the commands that it is sure to try.

import { homedir } from 'node:os';
import { basename, isAbsolute, resolve } from 'node:path';
import { type Command, forEachChild, parse, type Redirection, type SyntaxNode } from 'unbash';
import { attempt, catching, isSystemError, stat } from '../../repo/index.ts';
import { fromShellDrive } from '../policy.ts';
import { expand, plainValue, type Scope, type ShellValue } from './words.ts';

interface Wrapper {
  /** Flags whose value is the next word. */
  readonly valueFlags?: RegExp;
  /** Flags with which the rest is not run, or is run somewhere else. */
  readonly opaque?: RegExp;
  /** Words of its own before the command. */
  readonly operands?: number;
}

/** Programs that run the rest of their arguments. */
const WRAPPERS: ReadonlyMap<string, Wrapper> = new Map<string, Wrapper>([
  ['env', { valueFlags: /^(-u|--unset)$/, opaque: /^(-[CS]|--chdir|--split-string)/ }],
  ['sudo', { valueFlags: /^-[ugCp]$/, opaque: /^(-[Dil]|--chdir|--login)/ }],
  ['command', { opaque: /^-[vV]/ }],
  ['builtin', {}],
  ['exec', { valueFlags: /^-a$/ }],
  ['nohup', {}],
  ['setsid', {}],
  ['time', { valueFlags: /^-[fo]$/ }],
  ['nice', { valueFlags: /^-n$/ }],
  ['stdbuf', { valueFlags: /^-[ioe]$/ }],
  ['timeout', { valueFlags: /^(-[sk]|--signal|--kill-after)$/, operands: 1 }],
]);

/** The command that a chain of wrappers ends in. */
export function unwrap(words: readonly ShellValue[]): readonly ShellValue[] {
  let start = 0;
  const wrapperAt = (index: number): Wrapper | undefined => WRAPPERS.get(basename(words[index] ?? ''));
  for (let wrapper = wrapperAt(0); wrapper; wrapper = wrapperAt(start)) {
    for (start++; /^-|^\w+=/.test(words[start] ?? ''); start++) {
      if (wrapper.opaque?.test(words[start] ?? '')) return words;
      if (wrapper.valueFlags?.test(words[start] ?? '')) start++;
    }
    start += wrapper.operands ?? 0;
  }
  return start < words.length ? words.slice(start) : words;
}

const ALWAYS_READS = /^(echo|printf|cat|head|tail|wc|ls|pwd|cd|grep|true|test|\[|nl|cut|tr|stat|du|diff|cmp|jq|which)$/;

/** Programs that only read, unless an argument makes them write or start another program. */
const READS_UNLESS: ReadonlyMap<string, RegExp> = new Map([
  ['find', /^-(delete|exec|ok|fprint|fls)/],
  ['rg', /^--(pre|hostname-bin)/],
  ['sort', /^(-\w*o|--(o|co))/],
  ['git', /^(--out|--op|-\w*O)/],
]);

/** `words` are the program and its arguments. One whose value is not known is undefined. */
export function onlyReads([program = '', ...args]: readonly ShellValue[]): boolean {
  if (ALWAYS_READS.test(program)) return true;
  const [first = '', second = ''] = args;
  if (program === 'git' && !/^(log|status|diff|show|blame|grep|ls-files|rev-parse)$/.test(first)) return false;
  const printsLines = program === 'sed' && first === '-n' && /^[\d,$]+p$/.test(second);
  const writes = printsLines ? /^-(?!n$)/ : READS_UNLESS.get(program);
  return writes !== undefined && args.every((arg) => arg !== undefined && !writes.test(arg));
}

const MAX_SCRIPT_CHARS = 1_000_000;
const MAX_COMMANDS = 2000;
const MAX_NESTED_SHELLS = 8;

/** A redirect appears as the program `>` with its target as the one argument. */
export interface Invocation {
  readonly program: string;
  readonly args: readonly ShellValue[];
  readonly cwd: ShellValue;
  readonly stdin?: ShellValue;
}

export function absoluteIn(cwd: ShellValue, path: ShellValue): ShellValue {
  if (!path) return undefined;
  const native = process.platform === 'win32' ? fromShellDrive(path) : path;
  return isAbsolute(native) ? resolve(native) : cwd && resolve(cwd, native);
}

const fork = ({ cwd, variables }: Scope): Scope => ({ cwd, variables: new Map(variables) });
const SHELLS = new Set(['bash', 'sh', 'zsh', 'dash', 'ksh']);
const SETS_VARIABLES = new Set(['read', 'unset', 'mapfile', 'readarray', 'getopts', 'printf', 'let']);

/** Programs that write nothing but their output, and start no other program. */
const WRITES_ONLY_OUTPUT =
  /^(echo|printf|cat|head|tail|wc|ls|pwd|cd|grep|true|test|\[|nl|cut|tr|stat|mkdir|git (log|status|diff|show|blame))$/;

export interface Script {
  /** The commands that it is sure to try. */
  readonly invocations: readonly Invocation[];
  /** Those, and the ones that it runs only on some condition. */
  readonly attempts: readonly Invocation[];
  /** The whole script was understood, and it runs only programs that match WRITES_ONLY_OUTPUT. */
  readonly onlyWritesNamedFiles: boolean;
  /** The whole script was understood, and nothing in it, sure to run or not, can change a file. */
  readonly onlyReads: boolean;
}

class Reader {
  onlyWritesNamedFiles = true;
  onlyReads = true;
  readonly invocations: Invocation[] = [];
  readonly attempts: Invocation[] = [];
  readonly #functions = new Set<string>();
  readonly #madeFolders = new Set<ShellValue>();
  #steps = 0;
  #depth = 0;
  /** False inside code that may not run. */
  #isSure = true;

  script(source: ShellValue, scope: Scope): void {
    if (source === undefined || this.#depth >= MAX_NESTED_SHELLS) return;
    const script = parse(source);
    this.onlyWritesNamedFiles &&= !script.errors?.length;
    this.onlyReads &&= !script.errors?.length;
    if (script.errors?.length) return;
    this.#depth++;
    this.#node(script, scope);
    this.#depth--;
  }

  /** Code that may not run blocks nothing, and what it would set becomes unknown. */
  #conditionally(scope: Scope, read: (inner: Scope) => void): void {
    const [inner, wasSure] = [fork(scope), this.#isSure];
    this.#isSure = false;
    read(inner);
    this.#isSure = wasSure;
    if (inner.cwd !== scope.cwd) scope.cwd = undefined;
    for (const [name, value] of scope.variables) if (inner.variables.get(name) !== value) scope.variables.delete(name);
  }

  #add(invocation: Invocation): void {
    this.attempts.push(invocation);
    if (this.#isSure) this.invocations.push(invocation);
  }

  #children(node: SyntaxNode, scope: Scope): void {
    forEachChild(node, (child) => void this.#node(child, scope));
  }

  #node(node: SyntaxNode, scope: Scope): void {
    this.onlyWritesNamedFiles &&=
      this.#steps <= MAX_COMMANDS && !/^(Function|CommandExpansion|ProcessSubstitution)$/.test(node.type);
    this.onlyReads &&= this.#steps <= MAX_COMMANDS && node.type !== 'Function';
    if (this.#steps > MAX_COMMANDS) return;
    switch (node.type) {
      case 'Command':
        this.#command(node, scope);
        break;
      case 'Redirected':
        this.#redirects(node.redirects, scope);
        this.#node(node.command, scope);
        break;
      case 'Statement':
        this.#node(node.command, node.background ? fork(scope) : scope);
        break;
      case 'Pipeline':
        for (const command of node.commands) this.#node(command, node.commands.length > 1 ? fork(scope) : scope);
        break;
      case 'AndOr':
        this.#andOr(node.commands, node.operators, scope);
        break;
      case 'For':
        this.#steps++;
        for (const value of node.wordlist?.flatMap((word) => expand(word, scope)) ?? [undefined]) {
          scope.variables.set(node.name.value, value);
          this.#node(node.body, scope);
        }
        break;
      case 'CommandExpansion':
      case 'ProcessSubstitution':
        if (node.script && !node.script.errors?.length) this.#node(node.script, fork(scope));
        else this.onlyReads = false;
        break;
      case 'Subshell':
        this.#node(node.body, fork(scope));
        break;
      case 'Function':
        this.#functions.add(node.name.value);
        break;
      case 'If':
      case 'While':
      case 'Case':
      case 'Select':
      case 'Coproc':
      case 'ArithmeticFor':
      case 'ParameterExpansion':
        this.#conditionally(scope, (inner) => this.#children(node, inner));
        break;
      default:
        this.#children(node, scope);
    }
  }

  /** `a && b` means to run b. What follows `||` or a test is a fallback, which may well not run. */
  #andOr(commands: readonly SyntaxNode[], operators: readonly string[], scope: Scope): void {
    const isTest = (node: SyntaxNode): boolean =>
      node.type === 'TestCommand' || (node.type === 'Command' && /^(\[|test|false|grep)$/.test(node.name?.value ?? ''));
    const doubt = commands.findIndex((command, index) => operators[index] === '||' || isTest(command));
    const sure = doubt < 0 ? commands.length : doubt + 1;
    for (const command of commands.slice(0, sure)) this.#node(command, scope);
    this.#conditionally(scope, (inner) => {
      for (const command of commands.slice(sure)) this.#node(command, inner);
    });
  }

  /** Returns what they feed to the command. */
  #redirects(redirects: readonly Redirection[], scope: Scope): ShellValue {
    let stdin: ShellValue;
    for (const redirect of redirects) {
      if (redirect.type === 'HereDoc')
        stdin = redirect.delimiter?.quoted || !/[$`\\]/.test(redirect.body.text) ? redirect.body.text : undefined;
      else if (redirect.type === 'HereString') stdin = redirect.target && plainValue(redirect.target, scope);
      else if (redirect.target && redirect.operator.includes('>')) {
        const args = expand(redirect.target, scope);
        const isDescriptor = redirect.operator === '>&' && /^(\d+-?|-)$/.test(args[0] ?? '');
        this.onlyReads &&= isDescriptor || args[0] === '/dev/null';
        if (!isDescriptor && args.length === 1) this.#add({ program: '>', args, cwd: scope.cwd });
      }
    }
    return stdin;
  }

  #command(node: Command, scope: Scope): void {
    this.#steps++;
    this.#children(node, scope);
    const stdin = this.#redirects(node.redirects, scope);
    for (const word of node.name ? node.args : node.prefix) {
      if (word.type !== 'Assignment') continue;
      const { name, value, append, index } = word;
      scope.variables.set(name, value.type === 'Word' && !append && !index ? plainValue(value, scope) : undefined);
    }
    this.onlyWritesNamedFiles &&= node.prefix.length === 0;
    if (!node.name) return;
    const words = [node.name, ...node.args].flatMap((word) =>
      word.type === 'Word' ? expand(word, scope) : [word.text],
    );
    this.onlyWritesNamedFiles &&= WRITES_ONLY_OUTPUT.test(words[0] === 'git' ? `git ${words[1]}` : (words[0] ?? ''));
    this.onlyReads &&= node.prefix.length === 0 && onlyReads(words);
    const [name, ...args] = unwrap(words);
    const program = name === undefined || this.#functions.has(name) ? undefined : basename(name);
    const runsUnknownCode = program === 'source' || program === '.' || (program === 'eval' && args.includes(undefined));
    if (program === undefined || runsUnknownCode) {
      // It could be anything, and could change the folder or any variable.
      Object.assign(scope, { cwd: undefined, variables: new Map() });
    } else if (program === 'cd' || program === 'pushd' || program === 'popd') {
      const operands = args.filter((arg) => !/^-[LPe-]$/.test(arg ?? ''));
      const typed = program === 'cd' && operands.length === 0 ? scope.variables.get('HOME') : operands[0];
      const target = absoluteIn(scope.cwd, typed);
      scope.cwd =
        target && (this.#madeFolders.has(target) || catching(isSystemError, () => stat(target))) ? target : undefined;
    } else if (program === 'eval') this.script(args.join(' '), scope);
    else if (SHELLS.has(program)) {
      const flag = args.findIndex((arg) => /^-[a-z]*c[a-z]*$/.test(arg ?? ''));
      const readsStdin = args.every((arg) => /^-[a-mo-z]*$/.test(arg ?? 'unknown'));
      this.script(flag >= 0 ? args[flag + 1] : readsStdin ? stdin : undefined, {
        cwd: scope.cwd,
        variables: new Map([['HOME', scope.variables.get('HOME')]]),
      });
    } else {
      if (SETS_VARIABLES.has(program)) for (const arg of args) scope.variables.delete(arg ?? '');
      if (program === 'mkdir') for (const arg of args) this.#madeFolders.add(absoluteIn(scope.cwd, arg));
      this.#add({ program, args, cwd: scope.cwd, stdin });
    }
  }
}

/** Never throws: what cannot be read is left to the check after the call. */
export function readScript(source: string, cwd: string): Script {
  if (source.length > MAX_SCRIPT_CHARS)
    return { invocations: [], attempts: [], onlyWritesNamedFiles: false, onlyReads: false };
  const reader = new Reader();
  const { error } = attempt(() => reader.script(source, { cwd, variables: new Map([['HOME', homedir()]]) }));
  return {
    invocations: reader.invocations,
    attempts: reader.attempts,
    onlyWritesNamedFiles: reader.onlyWritesNamedFiles && error === undefined,
    onlyReads: reader.onlyReads && error === undefined,
  };
}
