// Every finding that survived a review, kept for P7. A ticket's findings are in its part of the ledger, where no other
// ticket writes. .adlc/findings.jsonl has those recorded by hand, and a copy of the others for the ADLC toolkit to read.

import { appendFileSync } from 'node:fs';
import { byUnits, canonical } from '../repo/base-hash.ts';
import { AdlcError } from '../repo/errors.ts';
import { readText } from '../repo/files.ts';
import { at } from '../repo/git-repo.ts';
import { isRecord, isText, parseIfJson } from '../repo/json.ts';
import { FINDINGS, POINTER } from '../repo/layout.ts';
import { withLock } from '../repo/lock.ts';
import { mayQuoteSecret, screenRecord } from '../repo/secrets.ts';
import { splitLines } from '../repo/text.ts';
import type { Workspace } from '../repo/workspace.ts';
import { append, isIgnored } from '../ticket/append.ts';
import { entriesOf, readLedger } from '../ticket/ledger.ts';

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
