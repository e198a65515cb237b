// Follows a command through a project's scripts (package.json, make, just, tox, shell files) to what it starts.

import { posix } from 'node:path';
import { forEachChild, parse, type SyntaxNode } from 'unbash';
import { childOf, isRecord, isText, isWithin, nameOf, parentOf, shellQuote } from '../../repo/index.ts';
import { Folder } from './project.ts';

const MAX_NESTING = 8;

/** A part of a script that could be run by itself: a line, or one link of an `&&` chain. */
export interface Statement {
  readonly text: string;
  /** The words of each command in it. An assignment with no command has none. */
  readonly commands: readonly (readonly string[])[];
  /** One command, with no pipe, condition or redirect around it. */
  readonly isSimple: boolean;
}

/** A script that a command calls by name. */
export interface ProjectScript {
  readonly name: string;
  readonly kind: 'package' | 'recipe' | 'python' | 'file';
  readonly folder: Folder;
  readonly source: string;
}

/** Undefined for a script that does not parse. */
export function statementsOf(source: string): Statement[] | undefined {
  const commandsIn = (node: SyntaxNode): string[][] => {
    const found = node.type === 'Command' ? [[node.name ?? [], node.args].flat().map(wordOf)] : [];
    forEachChild(node, (child) => void found.push(...commandsIn(child)));
    return found;
  };
  const wordOf = (word: { text: string; value: unknown }): string => (isText(word.value) ? word.value : word.text);
  const split = (node: SyntaxNode): Statement[] => {
    if (node.type === 'Statement' && !node.background) return split(node.command);
    if (node.type === 'AndOr' && !node.operators.includes('||')) return node.commands.flatMap(split);
    const commands = commandsIn(node);
    const isSimple = node.type === 'Command' && commands.length === 1 && node.redirects.length === 0;
    return [{ text: source.slice(node.pos, node.end).replace(/\s*\\\n\s*/g, ' '), commands, isSimple }];
  };
  const script = parse(source);
  return script.errors?.length ? undefined : script.commands.flatMap(split);
}

/** Programs that run the rest of their words, and the flags of theirs that take a value. */
const LAUNCHER =
  /^(npx|(npm|pnpm|yarn|bundle|composer) exec|(uv|poetry|pdm|pipenv|rye) run|python[\d.]* -[a-zA-Z]*m|env|cross-env|time|exec|xargs|xvfb-run)$/;
const LAUNCHER_VALUE = /^(--(group|only-group|extra|python|project|directory|package)|-[pn])$/;

/** The command that launchers such as `npx` and `uv run` end in, with its program's plain name first. */
export function launched(words: readonly string[]): string[] {
  const [first = '', ...args] = words;
  // `${PREFIX}ruff` and `.venv/bin/ruff` are both ruff.
  const program = first.replace(/^\$\{\w+\}(?=\w)|^.*(\.bin|env\/bin|vendor\/bin)\//, '');
  const own = LAUNCHER.test(program) ? 0 : LAUNCHER.test(`${program} ${args[0]}`) ? 1 : -1;
  if (own < 0) return [program, ...args];
  const start = args.findIndex(
    (arg, index) => index >= own && !/^-|^\w+=/.test(arg) && !LAUNCHER_VALUE.test(args[index - 1] ?? ''),
  );
  return start < 0 ? [program, ...args] : launched(args.slice(start));
}

/** Undefined for a place outside the repository. */
export function folderAt(from: Folder, path: string): Folder | undefined {
  const joined = posix.join(from.path, path, '.').replace(/^\.$|\/$/, '');
  return /^[/~$]/.test(path) || isWithin(joined, '..') ? undefined : new Folder(from.ws, joined);
}

/** Splits arguments into operands, and the value of a flag that takes one. */
function readArgs(args: readonly string[], valueFlags: RegExp) {
  const words = args.flatMap(
    (arg) => /^(--[\w-]+)=(.*)$/.exec(arg)?.slice(1, valueFlags.test(arg.split('=')[0] ?? '') ? 3 : 2) ?? arg,
  );
  return {
    operands: words.filter((word, index) => !/^-|^\w+=/.test(word) && !valueFlags.test(words[index - 1] ?? '')),
    flag: (name: RegExp): string | undefined => words.find((_, index) => name.test(words[index - 1] ?? '')),
  };
}

export function packageScripts(folder: Folder): Record<string, string> {
  const scripts = folder.value('package.json', 'scripts');
  return Object.fromEntries(
    Object.entries(isRecord(scripts) ? scripts : {}).filter((entry): entry is [string, string] => isText(entry[1])),
  );
}

/** The recipes of a Makefile or a justfile, each as a shell script that first calls what it depends on. */
export function recipesOf(folder: Folder, program: string): Map<string, string> {
  const files = program === 'make' ? ['GNUmakefile', 'Makefile', 'makefile'] : ['justfile', 'Justfile', '.justfile'];
  const included = folder.text(...files).matchAll(/^(?:-?include|import) +['"]?([\w./-]+)/gm);
  const text = folder
    .text(...files, ...Array.from(included, ([, path = '']) => path).filter((path) => folderAt(folder, path)))
    .replaceAll('\r', '')
    .replace(/\\\n/g, ' ');
  const variables = new Map(
    Array.from(text.matchAll(/^(?:export +)?(\w+)[ \t]*[:?]*=[ \t]*(.*)$/gm), ([, name, value]) => [name, value]),
  ).set('MAKE', 'make');
  const expand = (line: string, depth = 0): string =>
    line.replace(/\$\$|\$\(shell |\$[({](\w+)[)}]|\{\{ *(\w+) *\}\}/g, (whole, make, just) => {
      if (!make && !just) return whole === '$$' ? '$' : '$(';
      return depth < MAX_NESTING ? expand(variables.get(make ?? just) ?? '', depth + 1) : '';
    });
  const recipes = new Map<string, string>();
  const rule =
    /^@?([\w$][^:=#\n]*?(?: \w+=[^:\n]*)?)::?(?!=)(.*)((?:\n(?:[ \t#].*|(?:ifn?eq|ifn?def|else|endif)\b.*|$))*)/gm;
  for (const [, head = '', rest = '', body = ''] of text.matchAll(rule)) {
    const [needs = '', ...inline] = rest.replace(/#.*/, '').split(';');
    const calls = (expand(needs).match(/[\w./-]+/g) ?? []).map((name) => `${program} ${name}`);
    const lines = [inline.join(';'), ...body.split('\n').filter((line) => /^\s/.test(line))];
    const source = [...calls, ...lines.map((line) => expand(line).replace(/^[\s@+-]+/, ''))].join('\n');
    const names = expand(head).split(/\s+/);
    for (const name of program === 'make' ? names : names.slice(0, 1))
      recipes.set(name, `${recipes.get(name) ?? ''}\n${source}`);
  }
  return recipes;
}

/** The commands of a tox environment. The one named '' is what the others inherit. */
export function toxCommands(folder: Folder, name: string): string | undefined {
  const keys = [...(name === '' ? ['env_run_base'] : ['env', name]), 'commands'];
  const listed = folder.value('pyproject.toml', 'tool', 'tox', ...keys) ?? folder.value('tox.toml', ...keys);
  if (Array.isArray(listed))
    return listed
      .map((words) =>
        [words]
          .flat()
          .filter(isText)
          .filter((word) => !word.includes('{'))
          .map(shellQuote)
          .join(' '),
      )
      .join('\n');
  const sections = folder
    .text('tox.ini')
    .replaceAll('\r', '')
    .split(/^(?=\[)/m);
  const section = sections.find((text) => text.startsWith(name === '' ? '[testenv]' : `[testenv:${name}]`)) ?? '';
  const commands = /^commands *=(.*(?:\n[ \t].*)*)/m.exec(section)?.[1];
  const settings = /DJANGO_SETTINGS_MODULE *= *([\w.]+)$/m.exec(section)?.[1];
  return (commands && (settings ? `export DJANGO_SETTINGS_MODULE=${settings}\n` : '') + commands)
    ?.replace(/\{posargs:?([^}]*)\}|\[\]|\{envbindir\}\//g, '$1')
    .replace(/\{env_?python\}/g, 'python')
    .replace(/\{tox(inidir|_root)\}/g, '.');
}

/** By a pattern, because the file may have comments. */
export function denoTask(folder: Folder, name: string): string | undefined {
  const tasks = folder.text('deno.json', 'deno.jsonc').split('"tasks"')[1] ?? '';
  const found = Array.from(tasks.matchAll(/"([^"]+)"\s*:\s*(?:\{[^}]*?"command"\s*:\s*)?"((?:[^"\\]|\\.)*)"/g));
  return found.find(([, key]) => key === name)?.[2]?.replace(/\\(.)/g, '$1');
}

function composerScript(folder: Folder, name: string): string | undefined {
  const lines = [folder.value('composer.json', 'scripts', name)].flat().filter(isText);
  return (
    lines.map((line) => line.replace(/^@(?=php |composer )/, '').replace(/^@/, 'composer ')).join('\n') || undefined
  );
}

const PACKAGE_FLAGS = /^(-[CF]|--(filter|prefix|dir|cwd|workspace|scope|concurrency))$/;

export class ScriptReader {
  readonly #packages: readonly Folder[];

  constructor(root: Folder, files: readonly string[]) {
    this.#packages = files
      .filter((file) => nameOf(file) === 'package.json')
      .map((file) => new Folder(root.ws, parentOf(file)));
  }

  /** The scripts that a command calls directly. None, for a program that does the work itself. */
  calledBy(words: readonly string[], folder: Folder): ProjectScript[] {
    const [program = '', ...args] = launched(words);
    if (/^(npm|pnpm|yarn|bun|turbo|lerna|nx)$/.test(program)) return this.#ofManager(program, args, folder);
    if (/^(npm-run-all2?|run-[sp]|concurrently)$/.test(program))
      return args.flatMap((arg) => {
        const name = arg.replace(/^(npm|pnpm|yarn|bun):/, '');
        if (program !== 'concurrently' || name !== arg) return this.#named(name, '', [folder]);
        return arg.includes(' ') ? [{ name: '', kind: 'package', folder, source: arg }] : [];
      });
    if (program === 'make' || program === 'just') {
      const { operands, flag } = readArgs(args, /^(-C|--directory)$/);
      const place = folderAt(folder, flag(/^(-C|--directory)$/) ?? '.') ?? folder;
      const recipes = recipesOf(place, program);
      return (operands.length > 0 ? operands : [...recipes.keys()].slice(0, 1)).flatMap((name) =>
        recipes.has(name) ? [{ name, kind: 'recipe', folder: place, source: recipes.get(name) ?? '' }] : [],
      );
    }
    if (program === 'tox')
      return (readArgs(args, /^-e$/).flag(/^-e$/)?.split(',') ?? ['']).flatMap((name) => {
        const source = toxCommands(folder, name) ?? toxCommands(folder, '');
        return source ? [{ name, kind: 'python', folder, source }] : [];
      });
    if (program === 'composer' || (program === 'deno' && args[0] === 'task')) {
      const name = args.find((arg) => !/^(-|(task|run|run-script)$)/.test(arg)) ?? '';
      const source = (program === 'deno' ? denoTask : composerScript)(folder, name);
      return source ? [{ name, kind: 'file', folder, source }] : [];
    }
    const isShell = /^(ba|z|da)?sh$/.test(program);
    const path = (isShell ? args.find((arg) => !arg.startsWith('-')) : program) ?? '';
    if (isShell && args.some((arg) => /^-\w*c$/.test(arg))) return [{ name: '', kind: 'file', folder, source: path }];
    const source = (isShell || path.includes('/')) && folderAt(folder, path) ? folder.text(path) : '';
    const isScript = source !== '' && (isShell || path.endsWith('.sh') || /^#!.*\b(ba|z|da)?sh\b/.test(source));
    return isScript ? [{ name: nameOf(path).replace(/\.sh$/, ''), kind: 'file', folder, source }] : [];
  }

  #ofManager(program: string, args: readonly string[], folder: Folder): ProjectScript[] {
    const flags = program === 'npm' ? new RegExp(`${PACKAGE_FLAGS.source}|^-w$`) : PACKAGE_FLAGS;
    const { operands, flag } = readArgs(args, flags);
    const place = folderAt(folder, flag(/^(-C|--(prefix|dir|cwd))$/) ?? '.') ?? folder;
    const isOneWorkspace = operands[0] === 'workspace';
    const names = operands
      .slice(isOneWorkspace ? 2 : 0)
      .filter((word) => !/^(run|run-script|run-many|workspaces|foreach)$/.test(word));
    const below = this.#packages.filter(({ path }) => path !== place.path && isWithin(path, place.path));
    if (/^(turbo|lerna|nx)$/.test(program)) return names.flatMap((name) => this.#named(name, '', below));
    const [name] = names;
    if (name === undefined || (program === 'npm' && !/^(run|run-script|test)$/.test(operands[0] ?? ''))) return [];
    const filter = isOneWorkspace ? operands[1] : flag(program === 'npm' ? /^(-w|--workspace)$/ : /^(-F|--filter)$/);
    const chosen = below.filter((each) => [each.value('package.json', 'name'), each.path].includes(filter ?? null));
    const isForMany = filter !== undefined || args.some((arg) => /^(-r|--recursive|-ws|(--)?workspaces)$/.test(arg));
    const passed = args.slice(args.indexOf(name) + 1).filter((arg) => arg !== '--');
    const places = isForMany ? (chosen.length > 0 ? chosen : below) : [place];
    const scripts = this.#named(name, passed.map(shellQuote).join(' '), places);
    if (scripts.length > 0 || program === 'npm' || isForMany) return scripts;
    // Where there is no such script, the others run the installed program of that name.
    return [{ name: '', kind: 'package', folder: place, source: [name, ...passed].map(shellQuote).join(' ') }];
  }

  /** With the scripts that run before and after it. `pattern` may be a glob, or pnpm's `/^regex/`. */
  #named(pattern: string, args: string, folders: readonly Folder[]): ProjectScript[] {
    const start = /^\/\^?([\w:-]*).*\/$|^([^*]*)\*/.exec(pattern)?.slice(1).join('');
    const matches = (name: string): boolean => (start === undefined ? name === pattern : name.startsWith(start));
    return folders.flatMap((folder) => {
      const scripts = packageScripts(folder);
      return Object.keys(scripts)
        .filter(matches)
        .map((name): ProjectScript => {
          const lines = [scripts[`pre${name}`], `${scripts[name]} ${args}`, scripts[`post${name}`]];
          return { name, kind: 'package', folder, source: lines.filter(isText).join('\n') };
        });
    });
  }

  /** Every command that a script may start, its own included. Undefined where a part cannot be read. */
  reach(source: string, start: Folder, seen = new Set<string>(), depth = 0): Reached[] | undefined {
    const statements = depth <= MAX_NESTING && statementsOf(source);
    if (!statements) return undefined;
    const found: Reached[] = [];
    let folder = start;
    for (const words of statements.flatMap(({ commands }) => commands).filter(({ length }) => length > 0)) {
      if (words[0] === 'cd') folder = folderAt(folder, words[1] ?? '') ?? folder;
      const scripts = this.calledBy(words, folder);
      found.push({ words, folder, scripts });
      for (const script of scripts) {
        const key = childOf(script.folder.path, script.source);
        const inner = seen.has(key) ? [] : this.reach(script.source, script.folder, seen.add(key), depth + 1);
        if (!inner) return undefined;
        found.push(...inner);
      }
    }
    return found;
  }
}

export interface Reached {
  readonly words: readonly string[];
  readonly folder: Folder;
  readonly scripts: readonly ProjectScript[];
}
