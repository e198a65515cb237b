import { AdlcError } from '../base/errors.ts';
import { byBytes, canonical, sha256 } from '../base/hash.ts';
import { isRecord, isStrings, isText } from '../base/json.ts';
import { folded, isNearMiss, slugify } from '../base/text.ts';

const MAX_GLOBS = 1000;
const MAX_GLOB_LENGTH = 1024;

export interface Edge {
  /** This ticket precedes `to`. */
  readonly to: string;
  readonly contract?: string;
}

/** Fields that are not listed here are kept and hashed as they are. */
export interface Ticket {
  readonly id: string;
  readonly title: string;
  readonly scope?: readonly string[];
  readonly rails?: readonly string[];
  readonly edges?: readonly Edge[];
  readonly duration?: number;
  readonly [field: string]: unknown;
}

export function validateTicket(value: unknown, source: string): Ticket {
  if (!isRecord(value)) throw new AdlcError(`${source}: a ticket must be a JSON object.`);
  const fail = (problem: string): never => {
    throw new AdlcError(`${source}: ticket ${isText(value.id) ? `${value.id} ` : ''}${problem}.`);
  };
  for (const field of ['id', 'title']) {
    const typed = Object.keys(value).find((key) => key !== field && folded(key) === field);
    if (!isText(value[field])) fail(`needs "${field}", a non-empty string${typed ? ` (it has "${typed}")` : ''}`);
  }
  for (const field of ['scope', 'rails']) {
    const globs = value[field] === undefined ? [] : value[field];
    if (!isStrings(globs)) fail(`has a "${field}" that is not a list of globs, such as ["src/**"]`);
    else if (globs.length > MAX_GLOBS || globs.some((glob) => glob.length > MAX_GLOB_LENGTH)) {
      fail(`has more than ${MAX_GLOBS} globs in "${field}", or one longer than ${MAX_GLOB_LENGTH} characters`);
    }
  }
  const { edges = [], duration = 1 } = value;
  if (!Array.isArray(edges) || !edges.every((edge) => isRecord(edge) && isText(edge.to))) {
    fail('has "edges" that are not a list of {"to": id}');
  }
  if (typeof duration !== 'number' || duration <= 0) fail('has a "duration" that is not a number above 0');
  return value as Ticket;
}

/** The fields that enforcement reads, each with a test for a value that was meant for it. */
const ENFORCED: Readonly<Record<string, (value: unknown) => boolean>> = {
  rails: (value) => isStrings(value) || (isText(value) && /[*/]/.test(value)),
  scope: (value) => isStrings(value) || (isText(value) && /[*/]/.test(value)),
  allowedSuppressions: isStrings,
  risk: (value) => value === 'high',
  external: (value) => value === true,
  mutatesIdentity: (value) => value === true,
};

/** The format allows any field, so a misspelt one would switch its protection off in silence. */
export function rejectMisspellings(ticket: Ticket, source: string): void {
  for (const [key, value] of Object.entries(ticket)) {
    const meant = Object.keys(ENFORCED).find((field) => isNearMiss(key, field) && ENFORCED[field]?.(value));
    if (meant === undefined || meant === key || (meant in ticket && folded(key) !== folded(meant))) continue;
    throw new AdlcError(`${source}: ticket ${ticket.id} has the field "${key}". Did you mean "${meant}"?`);
  }
  for (const glob of [...(ticket.rails ?? []), ...(ticket.scope ?? [])]) {
    if (/^\s*(!|$)/.test(glob))
      throw new AdlcError(
        `${source}: ticket ${ticket.id} has the glob "${glob}", which matches nothing. A glob cannot be empty or exclude files.`,
      );
    if (!/\*\s*[,;]|[,;]\s.*\*/.test(glob.replace(/\{[^}]*\}/g, ''))) continue;
    throw new AdlcError(
      `${source}: ticket ${ticket.id} has several globs in one string, "${glob}". List each on its own.`,
    );
  }
}

export const ticketHash = (ticket: Ticket): string => sha256(`adlc:ticket:v1\0${canonical(ticket, byBytes)}`);

/** Completing a ticket changes its hash, but not what its evidence was about. */
export function isHashOf(ticket: Ticket, hash: unknown): boolean {
  const { completed: _, ...open } = ticket;
  return [ticket, open as Ticket, { ...ticket, completed: false }].some((form) => ticketHash(form) === hash);
}

export function storeHash(tickets: readonly Ticket[]): string {
  const pairs = tickets.toSorted((a, b) => byBytes(a.id, b.id)).map((ticket) => [ticket.id, ticketHash(ticket)]);
  return sha256(`adlc:active-store:v1\0${canonical(pairs)}`);
}

export function shardName(id: string): string {
  const slug = slugify(id.normalize('NFKD').replace(/[\u0300-\u036f]/g, ''), 48).replace(/-$/, '');
  return `${slug || 'ticket'}--${sha256(id)}.json`;
}

export const isCompleted = (ticket: Ticket): boolean => ticket.completed === true;

/** A body that was typed as a list of lines reads as those lines. */
export const bodyOf = ({ body }: Ticket): string =>
  typeof body === 'string' ? body : isStrings(body) ? body.join('\n') : '';
