// A ticket: its fields, what it allows, and its edges to others.

import * as v from 'valibot';
import type { Shape } from '../../machines/vocabulary.ts';
import {
  AdlcError,
  byBytes,
  COMMENT_KEY,
  canonical,
  didYouMean,
  folded,
  isNearMiss,
  isRecord,
  isStrings,
  isText,
  listFirst,
  oneLine,
  sha256,
  slugify,
} from '../repo/index.ts';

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

/** The toolkit's fields, and then ours. */
const FIELDS = [
  ...Object.keys(TICKET.entries),
  ...[
    'completed',
    'body',
    'category',
    'budget',
    'risk',
    'external',
    'mutatesIdentity',
    'allowedSuppressions',
    'status',
  ],
  ...['route', 'sliceOf', 'importedFrom'],
];
/** What trackers and people call our fields. */
const OTHER_NAMES: Readonly<Record<string, readonly string[]>> = {
  body: [
    'description',
    'desc',
    'details',
    'text',
    'content',
    'summary',
    'notes',
    'prompt',
    'request',
    'criteria',
    'acceptance',
    'acceptanceCriteria',
    'requirements',
  ],
  scope: ['files', 'paths'],
  rails: ['tests', 'testFiles'],
  edges: ['after', 'before', 'blocks', 'blockedBy', 'dependsOn', 'dependencies'],
  completed: ['done', 'closed'],
  allowedSuppressions: ['markers', 'suppressions'],
};

function suggestField(key: string): string {
  const meant = FIELDS.find((field) => OTHER_NAMES[field]?.some((name) => isNearMiss(key, name)));
  return didYouMean(key, FIELDS) || (meant ? ` Did you mean "${meant}"?` : '');
}

function rejectFields(ticket: Ticket, source: string, isRefused: (key: string) => boolean): void {
  const isKnown = (key: string): boolean => FIELDS.includes(key) || COMMENT_KEY.test(key) || key.startsWith('x-');
  const refused = Object.keys(ticket).filter((key) => !isKnown(key) && isRefused(key));
  const described = refused.map((key) => `"${oneLine(key, 80)}" is not a field.${suggestField(key)}`);
  if (refused.length > 0)
    throw new AdlcError(
      `${source}: in ticket ${ticket.id}, ${described.join(' ')} To keep a field of your own, begin its name with "x-".`,
    );
}

/** For a ticket that is being written. Nothing reads an unknown field, so what it says would be lost. */
export function rejectUnknownFields(ticket: Ticket, source: string, stored?: Ticket): void {
  rejectFields(ticket, source, (key) => !(stored && key in stored));
  const { body = null } = ticket;
  if (
    typeof body !== 'string' &&
    !isStrings(body) &&
    body !== null &&
    canonical(body) !== canonical(stored?.body ?? null)
  )
    throw new AdlcError(`${source}: ticket ${ticket.id} needs "body" to be text.`);
}

/** For a stored ticket that is about to begin. The format allows any field, so only those meant as ours are refused. */
export const rejectMisnamedFields = (ticket: Ticket, source: string): void =>
  rejectFields(ticket, source, (key) => suggestField(key) !== '');

/** A shape fills only what the ticket leaves open, so it can never loosen or reword it. */
export const withShape = (ticket: Ticket, { scope, rails, route, risk }: Shape): Ticket => ({
  ...ticket,
  ...(!ticket.scope?.length && { scope }),
  ...(!ticket.rails?.length && { rails }),
  ...(ticket.route === undefined && { route }),
  ...(risk === 'high' && { risk }),
});

export const ticketHash = (ticket: Ticket): string => sha256(`adlc:ticket:v1\0${canonical(ticket, byBytes)}`);

/** The ticket as it was before it was completed. */
export const asOpen = ({ completed: _, ...open }: Ticket): Ticket => open as Ticket;

/** Completing a ticket changes its hash, but not what its evidence was about. */
export function isHashOf(ticket: Ticket, hash: unknown): boolean {
  return [ticket, asOpen(ticket), { ...ticket, completed: false }].some((form) => ticketHash(form) === hash);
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

// What a ticket allows.

/** The toolkit's markers, in its order, and then ours. */
export const MARKERS = [
  '.skip(',
  '.only(',
  'xfail',
  '@ts-ignore',
  '@ts-expect-error',
  'eslint-disable',
  '# noqa',
  '#[ignore]',
  '@ts-nocheck',
  'biome-ignore',
  'oxlint-disable',
  '# type: ignore',
  'pytest.mark.skip',
  't.Skip(',
  '@Disabled',
  '//nolint',
] as const;
export type Marker = (typeof MARKERS)[number];

export function allowedMarkers(ticket: Ticket): Marker[] {
  const listed = isStrings(ticket.allowedSuppressions) ? ticket.allowedSuppressions : [];
  const body = bodyOf(ticket);
  return MARKERS.filter((marker) => listed.includes(marker) || body.includes(`allow-suppression: ${marker}`));
}

export interface Terms {
  readonly scope: readonly string[];
  readonly rails: readonly string[];
  readonly markers: readonly string[];
}

export const termsOf = (ticket: Ticket): Terms => ({
  scope: ticket.scope ?? [],
  rails: ticket.rails ?? [],
  markers: allowedMarkers(ticket),
});

export function loosenings(before: Terms, after: Terms): string[] {
  const without = (list: readonly string[], other: readonly string[]): string[] =>
    list.filter((item) => !other.includes(item));
  const wasScoped = before.scope.length > 0;
  return [
    ...without(before.rails, after.rails).map((glob) => `removes the rail ${glob}`),
    ...(wasScoped ? without(after.scope, before.scope) : []).map((glob) => `adds ${glob} to the scope`),
    ...(wasScoped && after.scope.length === 0 ? ['empties the scope, which allows every file'] : []),
    ...without(after.markers, before.markers).map((marker) => `allows the marker ${marker}`),
  ];
}

export const successorIds = (ticket: Ticket): string[] => (ticket.edges ?? []).map(({ to }) => to);

export const predecessorsOf = (ticket: Ticket, tickets: readonly Ticket[]): Ticket[] =>
  tickets.filter((other) => successorIds(other).includes(ticket.id));

export const slicesOf = (ticket: Ticket, tickets: readonly Ticket[]): Ticket[] =>
  tickets.filter((other) => other.sliceOf === ticket.id);

/** Tickets in waves: each needs only earlier ones. Tickets on a cycle, and those after them, are left out. */
export function waves(tickets: readonly Ticket[]): Ticket[][] {
  const byId = new Map(tickets.map((ticket) => [ticket.id, ticket]));
  const waitingFor = new Map<string, number>();
  for (const id of tickets.flatMap(successorIds)) waitingFor.set(id, (waitingFor.get(id) ?? 0) + 1);
  const result: Ticket[][] = [];
  for (let wave = tickets.filter(({ id }) => !waitingFor.has(id)); wave.length > 0; ) {
    result.push(wave);
    wave = wave.flatMap(successorIds).flatMap((id) => {
      waitingFor.set(id, (waitingFor.get(id) ?? 1) - 1);
      return waitingFor.get(id) === 0 ? (byId.get(id) ?? []) : [];
    });
  }
  return result;
}

export function validateGraph(tickets: readonly Ticket[], source: string): void {
  const ids = new Set<string>();
  for (const ticket of tickets) {
    if (ids.has(ticket.id)) throw new AdlcError(`${source}: two tickets have the id ${ticket.id}.`);
    if ('_adlcArchive' in ticket)
      throw new AdlcError(`${source}: ticket ${ticket.id} is an archived copy (it has "_adlcArchive").`);
    ids.add(ticket.id);
  }
  for (const ticket of tickets) {
    const unknown = successorIds(ticket).find((id) => !ids.has(id));
    if (unknown)
      throw new AdlcError(
        `${source}: ticket ${ticket.id} has an edge to ${unknown}, which is not in the store.${didYouMean(unknown, [...ids])}`,
      );
  }
}

/** The tickets that can never begin: those on a cycle of edges, and those after them. */
export function stuckTickets(tickets: readonly Ticket[]): Ticket[] {
  const placed = new Set(waves(tickets).flat());
  return tickets.filter((ticket) => !placed.has(ticket));
}

export const describeCycle = (stuck: readonly Ticket[], source: string): string =>
  `${source}: the edges form a cycle among ${listFirst(stuck.map(({ id }) => id))}.`;

/** With `id`, only a cycle that holds up that ticket counts, so that the others can go on. */
export function requireNoCycle(tickets: readonly Ticket[], source: string, id?: string): void {
  const stuck = stuckTickets(tickets);
  if (stuck.some((ticket) => id === undefined || ticket.id === id)) throw new AdlcError(describeCycle(stuck, source));
}
