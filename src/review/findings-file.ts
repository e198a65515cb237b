// The findings of earlier tickets, and the lessons banked from those that recur.

import { appendFileSync } from 'node:fs';
import {
  AdlcError,
  at,
  bullets,
  byUnits,
  canonical,
  catching,
  FINDINGS,
  isBadInput,
  isRecord,
  isText,
  LENS_NOTES,
  LESSONS,
  listNames,
  mayQuoteSecret,
  oneLine,
  POINTER,
  parseIfJson,
  readText,
  screenRecord,
  splitLines,
  type Workspace,
  withLock,
} from '../repo/index.ts';
import { append, entriesOf, isIgnored, readLedger } from '../ticket/index.ts';

// Every finding that survived a review, kept for P7. A ticket's findings are in its part of the ledger, where no other
// ticket writes. .adlc/findings.jsonl has those recorded by hand, and a copy of the others for the ADLC toolkit to read.

export interface RecordedFinding {
  readonly desc: string;
  readonly [field: string]: unknown;
}

export interface NewFinding {
  readonly file?: string;
  readonly desc?: string;
  readonly line?: number;
  readonly category?: string;
  readonly severity?: string;
  readonly verdict?: string;
}

const FINDING = 'pi-finding';

const isFinding = (value: unknown): value is RecordedFinding => isRecord(value) && isText(value.desc);

export function readFindingsFile(ws: Workspace): {
  findings: RecordedFinding[];
  skippedMalformed: number;
  skippedKilled: number;
} {
  const lines = splitLines(readText(at(ws, FINDINGS), FINDINGS) ?? '').filter((line) => line.trim() !== '');
  const inFile = lines.map((line) => parseIfJson(line)).filter(isFinding);
  const copied = new Set(inFile.map((finding) => canonical(finding)));
  const inLedger = entriesOf(readLedger(ws))
    .flatMap(({ gate, data }) => (gate === FINDING && isFinding(data) && !copied.has(canonical(data)) ? data : []))
    .sort((a, b) => byUnits(String(a.ts), String(b.ts)));
  const all = [...inFile, ...inLedger];
  const findings = all.filter(({ verdict }) => verdict !== 'killed');
  return { findings, skippedMalformed: lines.length - inFile.length, skippedKilled: all.length - findings.length };
}

/** With an `identity`, a finding that this ticket has recorded before is not recorded again. */
export function recordFinding(
  ws: Workspace,
  given: NewFinding,
  identity?: { ticket: string; key: string },
): RecordedFinding {
  const [file, desc] = [given.file?.trim(), given.desc?.trim()];
  if (!file || !desc) throw new AdlcError('A finding needs --file and --desc.');
  if (/[\r\n]/.test(desc) || desc.length > 600)
    throw new AdlcError('A description is one line of at most 600 characters.');
  const finding = screenRecord({
    ts: new Date().toISOString(),
    tool: 'prosecutor',
    file,
    line: given.line ?? 1,
    category: given.category?.trim() || 'prosecution',
    severity: given.severity?.trim() || 'medium',
    desc,
    verdict: given.verdict?.trim() || 'open',
    ...identity,
  });
  const line = JSON.stringify(finding);
  if (line.length > 4000) throw new AdlcError('A finding is at most 4000 characters.');
  if (mayQuoteSecret(desc)) {
    throw new AdlcError(
      'The finding looks as if it holds a secret, and findings are committed. Describe the fault without the value.',
    );
  }
  return withLock(at(ws, `${FINDINGS}.lock`), () => {
    const known =
      identity &&
      readFindingsFile(ws).findings.find(({ ticket, key }) => ticket === identity.ticket && key === identity.key);
    if (known) return known;
    const isLocal = isIgnored(ws, FINDINGS);
    if (identity || isLocal) append(ws, [{ gate: FINDING, ticket: identity?.ticket, data: finding }]);
    // Where .gitignore picks this file out to be committed, two tickets' copies would conflict in it.
    if (identity && !isLocal && isIgnored(ws, POINTER)) return finding;
    const endsMidLine = /[^\n]$/.test(readText(at(ws, FINDINGS), FINDINGS)?.slice(-1) ?? '');
    appendFileSync(at(ws, FINDINGS), `${endsMidLine ? '\n' : ''}${line}\n`, { flush: true });
    return finding;
  });
}

// Grouping descriptions that say the same thing.

const STOP_WORDS = new Set(
  `a an the and or but in on at to for of with by from is are was were be been being have has had do does did will would
  could should may might shall can not no nor so yet both either neither each every all any few more most other some such
  than too very just that this it its as if then there when where which who how what use used using via also only into up
  out about after before`.split(/\s+/),
);

export function clusterWords(text: string): string[] {
  const plain = [/"[^"]*"/g, /'[^']*'/g, /`[^`]*`/g, /(?<!\S)\S*[/\\]\S*/g, /\b\d+\b/g, /[^a-z0-9]+/g].reduce(
    (rest, noise) => rest.replace(noise, ' '),
    text.toLowerCase(),
  );
  return [...new Set(plain.split(' ').filter((word) => word.length > 1 && !STOP_WORDS.has(word)))];
}

/** The indices of each connected group of at least `least` texts, linked where half of their words are shared. */
export function clusterIndices(texts: readonly string[], least: number): number[][] {
  const words = texts.map(clusterWords);
  const parents = texts.map((_, index) => index);
  const rootOf = (index: number): number => {
    let root = index;
    while (parents[root] !== root) root = parents[root] ?? root;
    parents[index] = root;
    return root;
  };
  const link = (a: number, b: number): void => {
    parents[rootOf(a)] = rootOf(b);
  };
  const firstWithSameWords = new Map<string, number>();
  const withWord = new Map<string, number[]>();
  for (const [index, own] of words.entries()) {
    const key = own.toSorted().join(' ');
    const duplicate = firstWithSameWords.get(key);
    if (duplicate !== undefined) {
      link(index, duplicate);
      continue;
    }
    firstWithSameWords.set(key, index);
    const shared = new Map<number, number>();
    for (const word of own) {
      for (const other of withWord.get(word) ?? []) shared.set(other, (shared.get(other) ?? 0) + 1);
      if (!withWord.get(word)?.push(index)) withWord.set(word, [index]);
    }
    for (const [other, count] of shared) if (count * 3 >= own.length + (words[other]?.length ?? 0)) link(index, other);
  }
  return [...Map.groupBy(texts.keys(), rootOf).values()].filter((group) => group.length >= least);
}

const MAX_LESSONS = 60;

function lessonsIn(name: string, text: string): string[] {
  if (name.endsWith('.json')) return [String(JSON.parse(text)?.message ?? name)];
  const questions = [...text.matchAll(/^\s*- \[[ xX]\] (.*)$/gm)].map(([, line = '']) =>
    line.replace(/\*\([^()]*cluster[^()]*\)\*/, ''),
  );
  return questions.length > 0 ? questions : [text.replace(/^---\r?\n[\s\S]*?\n---/, '').replace(/^#.*$/gm, '')];
}

/** The lessons as a short list for a prompt; empty when there are none. */
export function bankedLessons(ws: Workspace): string {
  const lessons = [LESSONS, LENS_NOTES].flatMap((folder) =>
    listNames(at(ws, folder))
      .filter((name) => /\.(md|json)$/.test(name))
      .flatMap(
        (name) => catching(isBadInput, () => lessonsIn(name, readText(at(ws, `${folder}/${name}`)) ?? '')) ?? [],
      ),
  );
  return bullets([...new Set(lessons.map((lesson) => oneLine(lesson, 400)).filter(Boolean))], MAX_LESSONS);
}
