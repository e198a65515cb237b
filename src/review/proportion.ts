// How much review a change is worth.

import { isTestPath, LENSES, type Lens, modeOf } from '../repo/index.ts';
import { type Change, isLockFile, isManifest } from '../ticket/index.ts';

/** A review of more model runs than this waits for the person's yes. */
export const MAX_UNASKED_RUNS = 40;

const PROSE =
  /\.(md|markdown|rst|adoc|asciidoc)$|(^|\/)(README|LICEN[CS]E|COPYING|NOTICE|AUTHORS|CONTRIBUTORS|CHANGE(S|LOG)|NEWS)(\.txt)?$/i;
/** A model acts on these as a machine does on code. Agents keep theirs in hidden folders, such as .claude. */
const INSTRUCTIONS =
  /(^|\/)(AGENTS?|CLAUDE|GEMINI|SKILL|(APPEND_)?SYSTEM)(\.\w+)?\.md$|(^|\/)(\.[^/]+|skills?|agents?|charters)\/|prompt|instructions\.md$/i;

/** Elsewhere, a file of JSON or YAML may be a schema, an interface or a table that the code runs on. */
const SETTINGS = [
  /\.(toml|ini|cfg|csproj|fsproj)$/,
  /^(?!.*(schema|openapi|swagger))[^/]+\.(jsonc?|json5|ya?ml)$/i,
  /(^|\/)(\.[^/]+|(\.[^/]+|config)\/.+)\.(jsonc?|json5|ya?ml)$/,
  /(^|\/)([jt]sconfig[^/]*\.json|(requirements|constraints)[^/]*\.txt|pom\.xml|gradle[^/]*\.properties|CODEOWNERS)$/,
  /(^|\/)\.(\w*ignore|(npm|nvm|yarn|prettier|eslint|babel)rc|editorconfig|gitattributes|\w+-versions?)$/,
];
const DATA = /\.(json|jsonl|ndjson|geojson|har|csv|tsv|txt|log|xml|svg|ya?ml|snap|golden|out|dat|po)$/i;

export const isProse = (path: string): boolean => PROSE.test(path) && !INSTRUCTIONS.test(path) && !isTestPath(path);

/** A manifest, a lock file, CI or a tool's settings. */
export const isSettings = (path: string): boolean =>
  !isTestPath(path) && (isManifest(path) || isLockFile(path) || SETTINGS.some((pattern) => pattern.test(path)));

/** What CI runs and what a package installs are read at any size. */
export const isData = (path: string): boolean =>
  DATA.test(path) && (isTestPath(path) || !(isManifest(path) || /(^|\/)\./.test(path)));

export type ChangeKind = 'prose' | 'settings' | 'code';

/** A link or a program may have any name. */
export function kindOfChange({ paths, tree }: Change): ChangeKind {
  if (paths.some((path) => modeOf(tree.get(path) ?? '100644') !== '100644')) return 'code';
  if (paths.every(isProse)) return 'prose';
  return paths.every((path) => isProse(path) || isSettings(path)) ? 'settings' : 'code';
}

/** Only code gets more than one dry round. */
export const LENSES_FOR: Readonly<Record<ChangeKind, readonly Lens[]>> = {
  prose: ['diff'],
  settings: ['diff', 'security'],
  code: LENSES,
};
