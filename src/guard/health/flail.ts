// Noticing a model that is going round in circles. A live session is warned once for each sign, and never blocked.

import { errorSignature, MIB, splitLines } from '../../repo/index.ts';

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

/** Two equal failures are ordinary while a test is being made to pass, so a live session warns only at the third. */
export const LIVE_LIMITS = { repeats: 3, edits: CHURN_EDITS, outOfScope: 3, maxBytes: 8 * MIB } as const;
const WINDOW = 200;

const ADVICE: Readonly<Record<FlailSignal['type'], string>> = {
  'repeated-error': 'Stop retrying. Read the error, name its cause, and change the approach.',
  'edit-churn': 'If those edits were attempts at one thing, stop and work out the cause first.',
  'scope-violation': 'Stay inside the scope, or tell the person why it is too narrow.',
  size: 'Keep command output short.',
  budget: 'Finish the smallest honest step.',
};
const ESCALATIONS = [
  '',
  ' That is a second strike: a fresh start may help (/adlc-handoff).',
  ' That is a third strike: the ticket may be too big, and can go back to P2 (/adlc-rollback P2).',
];

export class Advisor {
  readonly #trace = { errors: [] as string[], edits: [] as string[], outOfScope: [] as string[] };
  readonly #given = new Set<FlailSignal['type']>();

  #add(list: string[], item: string): void {
    if (list.push(item) > WINDOW) list.shift();
  }

  /** One failed call is one error, however many lines it prints. */
  sawError(text: string): void {
    const excerpt = text.slice(-20_000);
    const lines = [...new Set(errorSignatures(excerpt))];
    // A command that says nothing but its exit code, like a grep with no match, is no error to count.
    const signature =
      lines.length > 0
        ? lines.join(' | ')
        : errorSignature(excerpt.replace(/\(no output\)|Command exited with code \d+/g, '').slice(0, 2000));
    if (signature.length >= 5) this.#add(this.#trace.errors, signature);
  }

  /** Coming back to a file after a review is progress, not churn. */
  beginPhase(): void {
    this.#trace.edits.length = 0;
  }

  sawEdit(path: string): void {
    this.#add(this.#trace.edits, path);
  }

  sawOutOfScope(path: string): void {
    this.#add(this.#trace.outOfScope, path);
  }

  /** The advisories that have become due. */
  advise(logBytes: number): string[] {
    return detectFlail({ ...this.#trace, bytes: logBytes }, LIVE_LIMITS).flatMap((signal) => {
      if (this.#given.has(signal.type)) return [];
      this.#given.add(signal.type);
      return `ADLC flail advisory, ${describeSignal(signal)}. ${ADVICE[signal.type]}${ESCALATIONS[Math.min(this.#given.size, 3) - 1]}`;
    });
  }
}
