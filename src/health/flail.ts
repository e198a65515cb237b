// Signs that an agent is going round in circles. The same detector reads a log file and a live session.
import { errorSignature, splitLines } from '../base/text.ts';

export const CHURN_EDITS = 3;

export type FlailSignal =
  | { readonly type: 'repeated-error'; readonly signature: string; readonly count: number }
  | { readonly type: 'edit-churn'; readonly path: string; readonly count: number }
  | { readonly type: 'scope-violation'; readonly paths: readonly string[] }
  | { readonly type: 'size'; readonly bytes: number; readonly maxBytes: number }
  | { readonly type: 'budget'; readonly spentTokens: number; readonly budget: number };

export interface Trace {
  readonly errors: readonly string[];
  readonly edits: readonly string[];
  readonly outOfScope: readonly string[];
  readonly bytes: number;
  readonly spentTokens?: number;
}

export interface Limits {
  readonly repeats: number;
  readonly edits: number;
  readonly outOfScope: number;
  readonly maxBytes?: number;
  readonly budget?: number;
}

export const errorSignatures = (text: string): string[] =>
  splitLines(text)
    .filter((line) => /error|exception|failed|cannot|enoent/i.test(line))
    .map((line) => errorSignature(line.slice(0, 2000)))
    .filter((signature) => signature.length >= 5);

export const editedPaths = (log: string): string[] =>
  [...log.matchAll(/\b(?:Writing|Editing|Created) +(\S+)|"file_path"\s*:\s*"([^"]+)"/g)].map(([, said, field]) =>
    (said ?? field ?? '').replace(/^\.\//, ''),
  );

const recurring = (items: readonly string[], least: number): [string, number][] =>
  [...Map.groupBy(items, (item) => item)].flatMap(([item, { length }]): [string, number][] =>
    length >= least ? [[item, length]] : [],
  );

export function detectFlail({ errors, edits, outOfScope, bytes, spentTokens }: Trace, limits: Limits): FlailSignal[] {
  const { maxBytes, budget } = limits;
  return [
    ...recurring(errors, limits.repeats).map(
      ([signature, count]): FlailSignal => ({ type: 'repeated-error', signature, count }),
    ),
    ...recurring(edits, limits.edits).map(([path, count]): FlailSignal => ({ type: 'edit-churn', path, count })),
    ...(outOfScope.length >= limits.outOfScope
      ? [{ type: 'scope-violation', paths: [...new Set(outOfScope)] } as const]
      : []),
    ...(maxBytes !== undefined && bytes > maxBytes ? [{ type: 'size', bytes, maxBytes } as const] : []),
    ...(budget !== undefined && spentTokens !== undefined && spentTokens > budget
      ? [{ type: 'budget', spentTokens, budget } as const]
      : []),
  ];
}

export function describeSignal(signal: FlailSignal): string {
  switch (signal.type) {
    case 'repeated-error':
      return `repeated error: "${signal.signature.slice(0, 120)}" came up ${signal.count} times`;
    case 'edit-churn':
      return `edit churn: ${signal.path} was edited ${signal.count} times`;
    case 'scope-violation':
      return `scope churn: writes keep going outside the scope (${signal.paths.slice(0, 5).join(', ')})`;
    case 'size':
      return `oversized session log: ${signal.bytes} bytes, over ${signal.maxBytes}`;
    case 'budget':
      return `over budget: ${signal.spentTokens} tokens of ${signal.budget}`;
  }
}
