// What lenses and verifiers answer, and the arithmetic of a review round.
import type { OpenFinding, Severity } from '../../machines/vocabulary.ts';
import { isRecord, isText, type JsonObject } from '../base/json.ts';

export const SEVERITIES: readonly Severity[] = ['critical', 'high', 'medium', 'low'];

export interface Finding {
  readonly severity: Severity;
  readonly file: string;
  readonly line_start: number;
  readonly line_end: number;
  readonly title: string;
  readonly body: string;
  readonly evidence: string;
  readonly recommendation: string;
  readonly pattern: string;
}

export interface Vote {
  readonly real: boolean;
  readonly reason: string;
  readonly repro: string;
}

export const objectSchema = (properties: JsonObject): JsonObject => ({
  type: 'object',
  properties,
  required: Object.keys(properties),
});
export const TEXT: JsonObject = { type: 'string' };
const LINE: JsonObject = { type: 'integer' };

export const FINDINGS_SCHEMA: JsonObject = objectSchema({
  findings: {
    type: 'array',
    items: objectSchema({
      severity: { type: 'string', enum: SEVERITIES },
      file: TEXT,
      line_start: LINE,
      line_end: LINE,
      title: TEXT,
      body: TEXT,
      evidence: TEXT,
      recommendation: TEXT,
      pattern: TEXT,
    }),
  },
});
export const VOTE_SCHEMA: JsonObject = objectSchema({ real: { type: 'boolean' }, reason: TEXT, repro: TEXT });

const textOf = (value: unknown): string => (typeof value === 'string' ? value : '');
const lineOf = (value: unknown): number => Math.max(0, Math.trunc(Number(value)) || 0);

/** One item that is not a finding spoils the answer: dropping it could turn a finding into a dry round. */
export function readFindings(answer: unknown): Finding[] | undefined {
  const items = isRecord(answer) ? answer.findings : answer;
  if (!Array.isArray(items) || !items.every((item) => isRecord(item) && isText(item.file) && isText(item.title)))
    return undefined;
  return items.map((item: JsonObject) => ({
    severity: SEVERITIES.find((severity) => severity === textOf(item.severity).toLowerCase()) ?? 'medium',
    file: textOf(item.file).trim().replace(/^\.\//, ''),
    line_start: lineOf(item.line_start),
    line_end: Math.max(lineOf(item.line_start), lineOf(item.line_end)),
    title: textOf(item.title).trim(),
    body: textOf(item.body),
    evidence: textOf(item.evidence),
    recommendation: textOf(item.recommendation),
    pattern: textOf(item.pattern),
  }));
}

export const readVote = (answer: unknown): Vote | undefined =>
  isRecord(answer) && typeof answer.real === 'boolean'
    ? { real: answer.real, reason: textOf(answer.reason), repro: textOf(answer.repro) }
    : undefined;

type Located = Partial<Pick<Finding, 'file' | 'line_start' | 'line_end' | 'title' | 'severity'>>;

const plainTitle = (title = ''): string => title.trim().toLowerCase().replace(/\s+/g, ' ');

export const findingKey = ({ file = '', line_start = 0, line_end = 0, title }: Located): string =>
  `${file}:${line_start}-${line_end}:${plainTitle(title)}`;

/** The same finding in a later round, when its lines may have moved. */
export const isSameFinding = (a: Located, b: Located): boolean =>
  a.file === b.file && plainTitle(a.title) === plainTitle(b.title);

export function dedupe<T extends Located>(findings: readonly T[]): T[] {
  const rank = ({ severity = 'low' }: Located): number => SEVERITIES.indexOf(severity);
  const best = new Map<string, T>();
  for (const finding of findings) {
    const rival = best.get(findingKey(finding));
    if (!rival || rank(finding) < rank(rival)) best.set(findingKey(finding), finding);
  }
  return [...best.values()];
}

/** A strict majority of the valid votes, or no valid vote at all. */
export function survives(votes: readonly unknown[]): boolean {
  const valid = votes.flatMap((vote) => readVote(vote) ?? []);
  return valid.length === 0 || valid.filter(({ real }) => real).length * 2 > valid.length;
}

/** Each dismissal sets aside one candidate: the nearest of its name that is no more severe than what was dismissed. */
export function withoutDismissed<T extends Finding>(candidates: readonly T[], dismissed: readonly OpenFinding[]): T[] {
  return dismissed.reduce(
    (rest: T[], finding) => {
      const distance = ({ line_start }: T): number => Math.abs(line_start - finding.line);
      const [nearest] = rest
        .filter(
          (found) =>
            isSameFinding(finding, found) && SEVERITIES.indexOf(found.severity) >= SEVERITIES.indexOf(finding.severity),
        )
        .sort((a, b) => distance(a) - distance(b));
      return rest.filter((found) => found !== nearest);
    },
    [...candidates],
  );
}
