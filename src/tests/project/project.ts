// What a repository's files say about the projects in it. Finding the test command and the formatter both start here.

import { parse as parseToml, TomlError } from 'smol-toml';
import {
  ancestorsOf,
  askGit,
  at,
  catching,
  childOf,
  isBadInput,
  isRecord,
  listNames,
  nameOf,
  parentOf,
  readText,
  shellQuote,
  splitNul,
  stat,
  type Workspace,
} from '../../repo/index.ts';

/** Folders whose manifests and tests are not the product's. */
const SIDE_FOLDER =
  /^([._].*|docs?|documentation|website|examples?|samples?|demos?|playgrounds?|templates?|fixtures?|testdata|tests?|e2e|vendor|third[_-]party|node_modules|venv|bench(es|marks?)?|fuzz|tools|scripts)$/i;

export const PYTHON_MANIFESTS = [
  'pyproject.toml',
  'setup.py',
  'setup.cfg',
  'tox.ini',
  'pytest.ini',
  'requirements.txt',
];

/** A folder of the repository. A manifest that cannot be read counts as empty: its own tool will say what is wrong. */
export class Folder {
  readonly ws: Workspace;
  readonly path: string;

  constructor(ws: Workspace, path: string) {
    this.ws = ws;
    this.path = path;
  }

  has(...names: readonly string[]): boolean {
    return names.some((name) => stat(at(this.ws, childOf(this.path, name))) !== undefined);
  }

  names(subfolder = '.'): string[] {
    return listNames(at(this.ws, childOf(this.path, subfolder)));
  }

  text(...names: readonly string[]): string {
    return names
      .map((name) => catching(isBadInput, () => readText(at(this.ws, childOf(this.path, name)))) ?? '')
      .join('\n');
  }

  /** The value under these keys in a JSON or TOML file. */
  value(name: string, ...keys: readonly string[]): unknown {
    const parse: (text: string) => unknown = name.endsWith('.toml') ? parseToml : JSON.parse;
    try {
      return keys.reduce((outer, key) => (isRecord(outer) ? outer[key] : undefined), parse(this.text(name)));
    } catch (error) {
      if (error instanceof SyntaxError || error instanceof TomlError) return undefined;
      throw error;
    }
  }

  /** This folder, then each one above it. */
  upwards(): Folder[] {
    const above = this.path === '' ? [] : ['', ...ancestorsOf(this.path)];
    return [this, ...above.reverse().map((path) => new Folder(this.ws, path))];
  }

  /** The first of these files here or above, as a word for a shell in this folder. */
  nearest(...names: readonly string[]): string | undefined {
    for (const [steps, folder] of this.upwards().entries()) {
      const name = names.find((candidate) => folder.has(candidate));
      if (name) return shellQuote('../'.repeat(steps) + name);
    }
    return undefined;
  }

  /** A program of the project's virtual environment. */
  inVirtualEnv(program: string): string | undefined {
    const places = (name: string): string[] => [`${name}/bin/${program}`, `${name}/Scripts/${program}.exe`];
    return this.nearest(...['.venv', 'venv', 'env'].flatMap(places));
  }

  /** The command, as run from the root. */
  enter(command: string): string {
    return this.path === '' ? command : `cd ${pathWord(this.path)} && ${command}`;
  }
}

/** A path as one word of a shell command, which no program can take for an option. */
export const pathWord = (path: string): string => shellQuote(/^[-@+]/.test(path) ? `./${path}` : path);

/** Every file that git does not ignore; outside git, those of the root. */
export function listFiles(ws: Workspace): string[] {
  const listed = ws.gitDir && askGit(ws.root, ['ls-files', '-z', '--cached', '--others', '--exclude-standard']);
  return listed ? splitNul(listed) : listNames(ws.root);
}

/** The root and the product's folders that hold one of these files, each before those inside it. */
export function foldersWith(ws: Workspace, files: readonly string[], manifests: readonly string[]): Folder[] {
  const paths = files.filter((file) => manifests.includes(nameOf(file))).map(parentOf);
  return [...new Set(['', ...paths])]
    .filter((path) => !path.split('/').some((name) => SIDE_FOLDER.test(name)))
    .sort()
    .map((path) => new Folder(ws, path));
}

const LOCK_FILES = {
  'pnpm-lock.yaml': 'pnpm',
  'yarn.lock': 'yarn',
  'bun.lock': 'bun',
  'bun.lockb': 'bun',
  'package-lock.json': 'npm',
  'pnpm-workspace.yaml': 'pnpm',
};

export function packageManager(folder: Folder): string {
  for (const place of folder.upwards()) {
    const declared = /^(pnpm|yarn|npm|bun)@/.exec(String(place.value('package.json', 'packageManager')))?.[1];
    const manager = declared ?? Object.entries(LOCK_FILES).find(([name]) => place.has(name))?.[1];
    if (manager) return manager;
  }
  return 'npm';
}
