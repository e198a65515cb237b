// Scaffolds .adlc/. It adds what is missing and changes nothing else, so it is safe to repeat.

import { mkdirSync } from 'node:fs';
import { realPath } from '../../src/guard/guard-tool-path.ts';
import { AdlcError, attempt } from '../../src/repo/errors.ts';
import { lstat, readBytes, readJson, stat, writeAtomic } from '../../src/repo/files.ts';
import { at } from '../../src/repo/git-repo.ts';
import { type JsonObject, pretty } from '../../src/repo/json.ts';
import { CONFIG, SHARDED_ARCHIVE, SHARDED_STORE, SPECS } from '../../src/repo/layout.ts';
import { parseSettings } from '../../src/repo/settings.ts';
import { joinLines, listFirst, oneLine } from '../../src/repo/text.ts';
import type { Workspace } from '../../src/repo/workspace.ts';
import { checksOf, describeChecks } from '../../src/tests/project/checks.ts';
import { findFormatters } from '../../src/tests/project/formatter.ts';
import { findSetupCommand } from '../../src/tests/project/runners-setup-command.ts';
import { findTestCommand } from '../../src/tests/project/test-command.ts';
import { SEGMENT_MARKER, segmentMarker } from '../../src/ticket/append.ts';
import { ACTIVE_FORMAT, ARCHIVE_FORMAT, isLegacy, locateStore, STORE_MARKER } from '../../src/ticket/store.ts';
import {
  BIOME_CONFIG,
  biomeConfig,
  formatterWarnings,
  gitAttributes,
  linesOf,
  prettierIgnore,
  withLines,
} from './setup-project-files.ts';

/** The order matters, because a later line overrides an earlier one. The ADLC toolkit's own lines come first. */
const IGNORE_LINES = [
  '.adlc/*',
  '!.adlc/config.json',
  '!.adlc/tickets.json',
  '!.adlc/tickets/',
  '!.adlc/tickets/**',
  '!.adlc/ticket-archive/',
  '!.adlc/ticket-archive/**',
  '!.adlc/specs/',
  '!.adlc/manifest.jsonl',
  '!.adlc/manifest.d/',
  '!.adlc/manifest.d/**',
  '.adlc/manifest.d/.lineage',
  '.adlc/manifest.d/*.lock',
  '.adlc/manifest.d/*.tmp-*',
  '!.adlc/tickets.archive.json',
  '!.adlc/lessons/',
  '!.adlc/lenses/',
  '!.adlc/evidence/',
];

export class Scaffold {
  readonly created: string[] = [];
  readonly updated: string[] = [];
  readonly unchanged: string[] = [];
  readonly notes: string[] = [];
  readonly warnings: string[] = [];
  readonly #ws: Workspace;

  constructor(ws: Workspace) {
    this.#ws = ws;
  }

  write(path: string, content: string | Buffer): void {
    const absolute = realPath(at(this.#ws, path));
    const old = readBytes(absolute);
    const isSame = old?.equals(Buffer.from(content));
    if (!isSame) writeAtomic(absolute, content, { mode: old && (stat(absolute)?.mode ?? 0o644) & 0o777 });
    (isSame ? this.unchanged : old ? this.updated : this.created).push(path);
  }

  add(path: string, content: string): void {
    if (lstat(at(this.#ws, path))) this.unchanged.push(path);
    else this.write(path, content);
  }

  describe(): string {
    const listed = (verb: string, paths: readonly string[]): string | false =>
      paths.length > 0 && `${verb} ${paths.join(', ')}.`;
    return joinLines(
      listed('Created', this.created),
      listed('Updated', this.updated),
      this.created.length + this.updated.length === 0 && 'Everything is in place.',
      ...this.notes,
      ...this.warnings,
    );
  }
}

/** Works on bytes, so that whatever the file holds stays as it is. */
function withIgnoreLines(old: Buffer | undefined, wanted: readonly string[]): Buffer {
  const text = (old?.toString('latin1') ?? '').replace(
    /^(\xEF\xBB\xBF)?(?:\*\*)?\/?\.adlc\/?(?:\*\*)?[ \t]*(?=\r?$)/gm,
    '$1.adlc/*',
  );
  const lines = linesOf(text);
  const lastCatchAll = lines.lastIndexOf('.adlc/*');
  const present = new Set(lastCatchAll < 0 ? [] : lines.slice(lastCatchAll));
  // Appending the line that tracks manifest.d/ overrides the ignores above it, so those are appended again.
  if (!present.has('!.adlc/manifest.d/**'))
    for (const line of present) if (line.startsWith('.adlc/manifest.d/')) present.delete(line);
  const missing = wanted.filter((line) => !present.has(line));
  return withLines(text, '# ADLC runtime', missing);
}

export function init(ws: Workspace): { scaffold: Scaffold; test: string | undefined } {
  if (!ws.gitDir) throw new AdlcError(`${ws.root} is not in a git repository. Run \`git init\` first.`);
  const scaffold = new Scaffold(ws);
  const existing = readJson(at(ws, CONFIG), CONFIG);
  const configured = parseSettings(existing);
  const test = configured.test ?? findTestCommand(ws);
  const formatters = configured.format === undefined ? findFormatters(ws) : {};
  const addsFormat = Object.keys(formatters).length > 0;
  const setup = configured.work.setup === undefined ? findSetupCommand(ws) : undefined;
  const store = locateStore(ws) ?? SHARDED_STORE;
  const config = (existing as JsonObject | undefined) ?? { version: 1, securityMode: 'unsigned-fallback' };
  if (existing !== undefined && test === configured.test && !addsFormat && !setup) scaffold.unchanged.push(CONFIG);
  else {
    const found = { test, ...(addsFormat && { format: formatters }), ...(setup && { work: { setup } }) };
    const pi = { ...(config.pi as JsonObject | undefined), ...found };
    scaffold.write(CONFIG, pretty({ ...config, pi }));
  }
  if (addsFormat) {
    const commands = [...new Set(Object.values(formatters))].map((command) => `\`${oneLine(command)}\``);
    scaffold.notes.push(`A ticket's files are formatted with ${listFirst(commands)} (the setting "format").`);
  }
  if (setup) scaffold.notes.push(`A fresh worktree is set up with \`${oneLine(setup)}\` (the setting "work.setup").`);
  const checks = attempt(() => describeChecks(checksOf(ws)));
  if (checks.error === undefined) scaffold.notes.push(`The checks beside the tests: ${checks.value}.`);
  else scaffold.warnings.push(checks.error);
  if (!test) scaffold.warnings.push(`No test command was found. Set "pi": {"test": "…"} in ${CONFIG}.`);

  if (isLegacy(store)) scaffold.add(store, pretty({ tickets: [] }));
  else {
    scaffold.add(`${store}/${STORE_MARKER}`, pretty({ format: ACTIVE_FORMAT, version: 1 }));
    scaffold.add(`${SHARDED_ARCHIVE}/${STORE_MARKER}`, pretty({ format: ARCHIVE_FORMAT, version: 1 }));
  }
  scaffold.add(SEGMENT_MARKER, segmentMarker(ws));
  mkdirSync(at(ws, SPECS), { recursive: true });
  const [prettier, biome] = [prettierIgnore(ws), biomeConfig(ws)];
  if (prettier) scaffold.write('.prettierignore', prettier);
  if (biome) scaffold.add(BIOME_CONFIG, biome);
  scaffold.warnings.push(...formatterWarnings(ws));
  const ignoreLines = biome ? [...IGNORE_LINES, `!${BIOME_CONFIG}`] : IGNORE_LINES;
  scaffold.write('.gitignore', withIgnoreLines(readBytes(at(ws, '.gitignore')), ignoreLines));
  scaffold.write('.gitattributes', gitAttributes(ws));
  return { scaffold, test };
}
