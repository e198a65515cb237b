// Finds the files of a Rust target's modules, which cargo's output does not name.
import { dirname, join, resolve } from 'node:path';
import { readBytes, stat } from '../../repo/files.ts';
import { memoize } from './reports.ts';

interface Module {
  readonly file: string;
  /** Where the files of its own modules are. */
  readonly folder: string;
  readonly isInline?: boolean;
}

const MODULE = /((?:#\[[^\]]*\]\s*)*)(?:pub(?:\([^)]*\))?\s+)?\bmod\s+(?:r#)?([\p{L}\p{N}_]+)\s*([;{])/gu;
const TEST_ATTRIBUTE = /#\[\s*(\w+::)*\w*test\w*\s*[\](]/;

const textOf = (file: string): string => readBytes(file)?.toString() ?? '';

/** The modules that a file declares in other files: each one's name, and its `#[path]` if it has one. */
function declarations(file: string): Map<string, string | undefined> {
  const code = textOf(file).replace(/^\s*\/\/.*/gm, '');
  const found = [...code.matchAll(MODULE)].filter((match) => match[3] === ';');
  return new Map(found.map(([, attributes = '', name = '']) => [name, /\bpath\s*=\s*"(.*?)"/.exec(attributes)?.[1]]));
}

function childOf(parent: Module, name: string, declared: ReadonlyMap<string, string | undefined>): Module {
  const path = declared.get(name);
  if (path) {
    const file = resolve(parent.isInline ? parent.folder : dirname(parent.file), path);
    return { file, folder: dirname(file) };
  }
  const folder = join(parent.folder, name);
  const file = declared.has(name) && [`${folder}.rs`, join(folder, 'mod.rs')].find((place) => stat(place));
  return file ? { file, folder } : { file: parent.file, folder, isInline: true };
}

/** For the target whose first file is `entry`, gives the file of a test such as `shapes::tests::adds`. */
export function moduleFileFinder(entry: string): (test: string) => string {
  const declaredIn = memoize(declarations);
  const parentPath = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('::')));
  const moduleAt = memoize((path): Module => {
    if (path === '') return { file: entry, folder: dirname(entry) };
    const parent = moduleAt(parentPath(path));
    return childOf(parent, path.replace(/^(.*::)?(r#)?/, ''), declaredIn(parent.file));
  });
  return (test) => moduleAt(parentPath(test)).file;
}

/** The target's files that contain tests. */
export function testFilesOf(entry: string, withDoctests: boolean): string[] {
  const modules = new Map<string, Module>([[entry, { file: entry, folder: dirname(entry) }]]);
  for (const module of modules.values()) {
    const declared = declarations(module.file);
    for (const name of declared.keys()) {
      const child = childOf(module, name, declared);
      if (!modules.has(child.file)) modules.set(child.file, child);
    }
  }
  return [...modules.keys()].filter((file) => {
    const text = textOf(file);
    return TEST_ATTRIBUTE.test(text) || (withDoctests && /^\s*\/\/[/!]\s*```/m.test(text));
  });
}
