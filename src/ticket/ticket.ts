import * as v from 'valibot';
import { byBytes, canonical, sha256 } from '../repo/base-hash.ts';
import { AdlcError } from '../repo/errors.ts';
import { isRecord, isStrings, isText } from '../repo/json.ts';
import { folded, isNearMiss, slugify } from '../repo/text.ts';

const MAX_GLOBS = 1000;
const MAX_GLOB_LENGTH = 1024;

const NAME = v.pipe(v.string(), v.regex(/\S/));
const GLOBS = v.message(
  v.pipe(
    v.array(
      v.pipe(v.string(), v.maxLength(MAX_GLOB_LENGTH, `a list of globs of at most ${MAX_GLOB_LENGTH} characters`)),
    ),
    v.maxLength(MAX_GLOBS, `a list of at most ${MAX_GLOBS} globs`),
    v.readonly(),
  ),
  'a list of globs, such as ["src/**"]',
);
/** This ticket precedes `to`. */
const EDGE = v.looseObject({ to: NAME });

/** Fields that are not listed here are kept and hashed as they are. */
const TICKET = v.looseObject({
  id: NAME,
  title: NAME,
  scope: v.optional(GLOBS),
  rails: v.optional(GLOBS),
  edges: v.optional(v.message(v.pipe(v.array(EDGE), v.readonly()), 'a list of {"to": id}')),
  duration: v.optional(v.message(v.pipe(v.number(), v.gtValue(0)), 'a number above 0')),
});

export type Ticket = Readonly<v.InferOutput<typeof TICKET>>;

export function validateTicket(value: unknown, source: string): Ticket {
  if (!isRecord(value)) throw new AdlcError(`${source}: a ticket must be a JSON object.`);
  const [issue] = v.safeParse(TICKET, value, { message: 'a non-empty string' }).issues ?? [];
  // The parser's copy would have its keys in another order.
  if (!issue) return value as Ticket;
  const field = String(issue.path?.[0].key);
  const typed = Object.keys(value).find((key) => key !== field && folded(key) === field);
  const name = isText(value.id) ? `ticket ${value.id}` : 'a ticket';
  throw new AdlcError(
    `${source}: ${name} needs "${field}" to be ${issue.message}${typed ? ` (it has "${typed}")` : ''}.`,
  );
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

/** The format allows any field, so a misspelt one would silently switch its protection off. */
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
