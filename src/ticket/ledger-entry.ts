import { canonical, hmac, signs } from '../repo/base-hash.ts';

/** A plain entry keeps its payload in `data`; a typed one has `type`, and its payload beside it. */
export interface Draft {
  readonly gate: string;
  readonly type?: string;
  readonly ticket?: string;
  readonly data?: unknown;
  readonly files?: Readonly<Record<string, string | null>>;
  readonly [field: string]: unknown;
}

export interface Anchor {
  readonly segment: string;
  readonly seq: number;
  readonly lineHash: string;
}

export interface Entry extends Draft {
  readonly seq: number;
  readonly ts: string;
  readonly prev: string | null;
  readonly anchor?: Anchor | null;
  readonly branch?: string;
  readonly sigVersion?: number;
  readonly sig?: string;
}

export const kindOf = (entry: Draft): string => entry.type ?? entry.gate;

export const typed = (type: string, ticket: string | undefined, payload: object): Draft => ({
  type,
  gate: type,
  ticket,
  ...payload,
});

function signedText(entry: Entry): string {
  const { sig: _, ...covered } = entry;
  if (entry.sigVersion === 2) return canonical(covered);
  const { seq, gate, ts, ticket, data, files, prev } = entry;
  return JSON.stringify({ seq, gate, ts, ticket, data, files, prev });
}

export function sign(entry: Entry, key: string): Entry {
  const versioned = { ...entry, sigVersion: 2 };
  return { ...versioned, sig: hmac(key, signedText(versioned)) };
}

export const hasGoodSignature = (entry: Entry, key: string): boolean =>
  (entry.sigVersion === undefined || entry.sigVersion === 2) && signs(key, signedText(entry), entry.sig);

/** An entry without its place in a chain. */
export function draftOf(entry: Entry): Draft {
  const { seq: _seq, prev: _prev, anchor: _anchor, branch: _branch, sigVersion: _version, sig: _sig, ...draft } = entry;
  return draft;
}

export const STEP = 'pi-step';
/** Says that the person took secrets out of the files that it lists. */
export const REDACTION = 'pi-redaction';

/** Entries that move a ticket or record a person's decision. The guard removes any that the model's shell adds. */
export const grantsAuthority = (entry: Draft): boolean =>
  /^(pi-step|pi-redaction|spec-approval|p6-acceptance-packet|build-gate-bypass|manifest-cutover|context-handoff-.*|ticket-(complete|archive|update|reopen|restore))$/.test(
    kindOf(entry),
  );
