// Packages that a change imports, that are installed here, and that no manifest declares. A fresh install may lack them.

import { globSync } from 'node:fs';
import { isBuiltin } from 'node:module';
import { basename } from 'node:path';
import {
  ancestorsOf,
  at,
  childOf,
  lstat,
  MIB,
  readFromDisk,
  readFromTree,
  type Tree,
  type Workspace,
} from '../repo/index.ts';
import type { TreeChange } from '../ticket/index.ts';

export interface UndeclaredPackage {
  readonly path: string;
  readonly name: string;
}

interface Ecosystem {
  readonly sources: RegExp;
  /** Its first group that matched names the imported package. */
  readonly imports: RegExp;
  /** `folders` run from the importing file's own up to the root. */
  isUndeclared(ws: Workspace, name: string, folders: readonly string[], tree: Tree): boolean;
}

const textAt = (ws: Workspace, path: string): string => String(readFromDisk(ws, path, MIB) ?? '');

const JAVASCRIPT: Ecosystem = {
  sources: /\.([cm]?[jt]sx?|vue|svelte)$/,
  imports:
    /(?:^\s*(?:(?:import|export)\b[^'"\n]*|\}\s*)\bfrom|^\s*import|\b(?:import|require)\()\s*['"]((?:@[\w.-]+\/)?\w[\w.-]*)['"/]/gm,
  isUndeclared(ws, name, folders) {
    const installed = folders.map((folder) => lstat(at(ws, childOf(folder, `node_modules/${name}`)))).find(Boolean);
    const manifests = folders.map((folder) => textAt(ws, childOf(folder, 'package.json'))).join();
    const types = `@types/${name.replace(/^@(.*)\//, '$1__')}`;
    // A link is a package of this workspace, or one that pnpm has linked because it is declared.
    return (
      installed?.isDirectory() === true &&
      !isBuiltin(name) &&
      ![name, types].some((key) => manifests.includes(`"${key}"`))
    );
  },
};

const PYTHON_MANIFEST =
  /(^|\/)(pyproject\.toml|setup\.(py|cfg)|Pipfile|tox\.ini|[^/]*requirements[^/]*(\/[^/]+)?\.(txt|in))$/;

/** A distribution's name need not be its module's, so its own list of files says which it is. */
function distributionsOf(ws: Workspace, module: string, folders: readonly string[]): string[] {
  const patterns = folders.map((folder) => childOf(folder, '{.venv,venv,env}/[Ll]ib/{*/,}site-packages/*.dist-info'));
  return globSync(patterns, { cwd: ws.root })
    .filter((info) => new RegExp(`^${module}(/|\\.py,)`, 'm').test(textAt(ws, `${info}/RECORD`)))
    .map((info) => basename(info).replace(/-.*/, ''));
}

const PYTHON: Ecosystem = {
  sources: /\.py$/,
  imports: /^(?:from (\w+)[\w.]* import|import (\w+))/gm,
  isUndeclared(ws, name, folders, tree) {
    const distributions = distributionsOf(ws, name, folders);
    if (distributions.length === 0) return false;
    const manifests = [...tree.keys()].filter((path) => PYTHON_MANIFEST.test(path)).map((path) => textAt(ws, path));
    return !distributions.some((each) =>
      new RegExp(`\\b${each.replace(/[\W_]+/g, '[-_.]')}\\b`, 'i').test(manifests.join()),
    );
  },
};

/** Go and Rust refuse such an import themselves. One that the project made before the ticket is not the ticket's. */
export async function undeclaredPackages(ws: Workspace, change: TreeChange): Promise<UndeclaredPackage[]> {
  const found: UndeclaredPackage[] = [];
  for (const { sources, imports, isUndeclared } of [JAVASCRIPT, PYTHON]) {
    const namesIn = (text: string): string[] =>
      Array.from(text.matchAll(imports), (match) => match[1] ?? match[2] ?? '');
    const fresh = change.paths
      .filter((path) => sources.test(path))
      .flatMap((path) => {
        const folders = ['', ...ancestorsOf(path)].reverse();
        const names = [...new Set(namesIn(textAt(ws, path)))];
        return names.filter((name) => isUndeclared(ws, name, folders, change.tree)).map((name) => ({ path, name }));
      });
    if (fresh.length === 0) continue;
    const older = [...change.baseline.tree.keys()].filter((path) => sources.test(path));
    const before = await readFromTree(ws, change.baseline.tree, older, MIB);
    const known = new Set([...before.values()].flatMap((bytes) => namesIn(String(bytes))));
    found.push(...fresh.filter(({ name }) => !known.has(name)));
  }
  return found;
}
