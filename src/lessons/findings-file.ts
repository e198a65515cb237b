// .adlc/findings.jsonl: every finding that survived a review, kept for P7.

import { appendFileSync } from 'node:fs';
import { AdlcError, catching, isBadInput } from '../base/errors.ts';
import { readText } from '../base/files.ts';
import { isRecord, isText } from '../base/json.ts';
import { withLock } from '../base/lock.ts';
import { splitLines } from '../base/text.ts';
import { at } from '../git/repo.ts';
import { FINDINGS } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';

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

const SECRET_SHAPES = [
  /\b(AKIA|ASIA)[0-9A-Z]{16}\b/,
  /\b(gh[pousr]_|github_pat_|glpat-|sk-|xox[abprs]-|AIza)[\w-]{16,}/,
  /-----BEGIN [A-Z ]*PRIVATE KEY/,
  /\bbearer\s+(?=[\w.~+/-]*\d)[\w.~+/-]{16,}/i,
  /\beyJ[\w-]{8,}\.[\w-]{8,}\./,
  /(password|secret|token|api[-_]?key)["']?\s*[=:]\s*["']?\S{8,}/i,
  /[0-9a-f]{41,}/i,
];

function entropyOf(token: string): number {
  const shares = [...Map.groupBy(token, (char) => char).values()].map(({ length }) => length / token.length);
  return -shares.reduce((sum, share) => sum + share * Math.log2(share), 0);
}

const looksSecret = (text: string): boolean =>
  SECRET_SHAPES.some((shape) => shape.test(text)) ||
  (text.match(/[\w+=]{32,}/g) ?? []).some((token) => /\d/.test(token) && /[a-z]/i.test(token) && entropyOf(token) >= 4);

export function readFindingsFile(ws: Workspace): {
  findings: RecordedFinding[];
  skippedMalformed: number;
  skippedKilled: number;
} {
  const lines = splitLines(readText(at(ws, FINDINGS), FINDINGS) ?? '').filter((line) => line.trim() !== '');
  const parsed = lines
    .map((line): unknown => catching(isBadInput, () => JSON.parse(line)))
    .filter((value): value is RecordedFinding => isRecord(value) && isText(value.desc));
  const findings = parsed.filter(({ verdict }) => verdict !== 'killed');
  return { findings, skippedMalformed: lines.length - parsed.length, skippedKilled: parsed.length - findings.length };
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
  const finding = {
    ts: new Date().toISOString(),
    tool: 'prosecutor',
    file,
    line: given.line ?? 1,
    category: given.category?.trim() || 'prosecution',
    severity: given.severity?.trim() || 'medium',
    desc,
    verdict: given.verdict?.trim() || 'open',
    ...identity,
  };
  const line = JSON.stringify(finding);
  if (line.length > 4000) throw new AdlcError('A finding is at most 4000 characters.');
  if ([desc, finding.category, finding.severity, finding.verdict].some(looksSecret)) {
    throw new AdlcError(
      'The finding looks as if it holds a secret, and findings are committed. Describe the fault without the value.',
    );
  }
  return withLock(at(ws, `${FINDINGS}.lock`), () => {
    const known =
      identity &&
      readFindingsFile(ws).findings.find(({ ticket, key }) => ticket === identity.ticket && key === identity.key);
    if (known) return known;
    const endsMidLine = /[^\n]$/.test(readText(at(ws, FINDINGS), FINDINGS)?.slice(-1) ?? '');
    appendFileSync(at(ws, FINDINGS), `${endsMidLine ? '\n' : ''}${line}\n`, { flush: true });
    return finding;
  });
}
