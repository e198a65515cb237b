// Starting tickets: drafting and routing.

import { isOpenToTriage } from '../../../machines/snapshot.ts';
import { ROUTE_HINTS, ROUTES, type Route, type TicketEvent } from '../../../machines/vocabulary.ts';
import {
  AdlcError,
  attempt,
  bullets,
  didYouMean,
  escapeName,
  folded,
  type Host,
  held,
  joinBlocks,
  joinLines,
  type Outcome,
  oneLine,
  passed,
  rejectStraySettings,
  requirePerson,
  screenRecord,
  undecided,
  type Workspace,
} from '../../repo/index.ts';
import { captureBehaviorFor, idleRailsNotice, takeFreeze } from '../../tests/index.ts';
import {
  type ActiveTicket,
  activePointer,
  allowedMarkers,
  appendStart,
  applyChange,
  completeId,
  describeTicket,
  findTicket,
  isActive,
  isCompleted,
  loadStore,
  loadTicketState,
  mintId,
  type OutsideRequest,
  planChange,
  pointAt,
  readSoundLedger,
  rejectMisnamedFields,
  requireSwitchable,
  requireTicket,
  riskOf,
  startHistory,
  type Ticket,
  type TicketChange,
  takeBase,
  ticketStateIn,
  uncommittedInTerms,
  validateTicket,
} from '../../ticket/index.ts';
import { type Answer, ask, type Decision, type GivenAnswer, type Question, recordAnswer } from '../decision.ts';
import { describePosition } from '../gates/gate-run.ts';
import { takeCensus } from '../gates/suite.ts';
import { isLoose, rejectSourceAsRail, SHAPE, type ShapeRequest, scopeMayHoldTests, takeShape } from './shaping.ts';

export function parseRoute(text: string): Route {
  const route = ROUTES.find((known) => known === text.trim().toLowerCase());
  if (route) return route;
  throw new AdlcError(`"${text}" is not a route.${didYouMean(text, ROUTES)} There are: ${ROUTES.join(', ')}.`);
}

function forDialog(ticket: Ticket): string {
  const { tier, signals } = riskOf(ticket);
  const markers = allowedMarkers(ticket);
  return joinLines(
    describeTicket(ticket),
    tier === 'high' && `Risk: high (${signals.join(', ')})`,
    markers.length > 0 && `Allowed markers: ${markers.join(' ')}`,
  );
}

const KEEP_OWN = 'keep-own';
const COMMENT: Answer = {
  id: 'comment',
  label: 'Not like this, with a comment for the model',
  asks: 'What should be different?',
};

const DELEGATE: Answer = { id: SHAPE, label: 'Let the model choose its scope, rails and route, and start' };

const startAs = (route: Route): string => `Start as ${route}: ${ROUTE_HINTS[route]}`;
const suggestedFirst = (suggested: Route): Route[] => [suggested, ...ROUTES.filter((route) => route !== suggested)];

/** Only a ticket that has no base yet can take uncommitted changes as its own. */
const hasBase = (known?: ActiveTicket): boolean => Boolean(known?.steps.length && known.snapshot.context.base);

/** The id of an answer is its route, with `KEEP_OWN` after it where the uncommitted changes stay the person's. */
async function routeQuestion(
  ws: Workspace,
  title: string,
  ticket: Ticket,
  routes: readonly Route[],
  known?: ActiveTicket,
): Promise<Question> {
  const changed = hasBase(known) ? [] : await uncommittedInTerms(ws, ticket);
  const answers = routes.map((route): Answer => ({ id: route, label: startAs(route) }));
  if (changed.length === 0) return { title, body: forDialog(ticket), answers, later: 'Not now' };
  answers.splice(1, 0, {
    id: `${routes[0]} ${KEEP_OWN}`,
    label: `Start as ${routes[0]}, and keep the uncommitted changes as my own`,
  });
  const listed = `These uncommitted changes become the ticket’s, to be tested, reviewed and committed with it:\n${bullets(changed.map(escapeName))}`;
  return { title, body: joinBlocks(listed, forDialog(ticket)), answers, later: 'Not now' };
}

const suggestedRoute = (ticket: Ticket): Route =>
  ROUTES.find((route) => route === ticket.route) ?? (ticket.rails?.length ? 'bounded' : 'substantial');

/** A loose ticket is first offered to the model, where there is one. */
async function openQuestion({ ws, models }: Host, ticket: Ticket, known?: ActiveTicket): Promise<Question> {
  const question = await routeQuestion(ws, 'Which route?', ticket, suggestedFirst(suggestedRoute(ticket)), known);
  return models && isLoose(ws, ticket) ? { ...question, answers: [DELEGATE, ...question.answers] } : question;
}

async function takeRoute(host: Host, active: ActiveTicket, { id }: GivenAnswer): Promise<Outcome> {
  const { ws } = host;
  const [name = '', keepsOwn] = id.split(' ');
  const route = id === DELEGATE.id ? undefined : parseRoute(name);
  const behavior = await captureBehaviorFor(host, active.ticket, 'before');
  if (!hasBase(active)) await takeCensus(host, active);
  const freeze = route === 'trivial' ? await takeFreeze(ws, active.ticket) : undefined;
  // The person has seen no scope that the model will choose, so it takes in none of their uncommitted changes.
  const base = await takeBase(ws, active.ticket, { keepsOwn: keepsOwn === KEEP_OWN || !route });
  const events: TicketEvent[] = [
    route ? { type: 'person.triaged', route, base, freeze } : { type: 'person.delegated', base },
  ];
  if (active.steps.length === 0) events.unshift({ type: 'ticket.opened' });
  else if (!active.snapshot.hasTag('unrouted')) events.unshift({ type: 'person.rolledBack', to: 'P0' });
  await recordAnswer(host, active, events);
  pointAt(ws, active.ticket);
  return passed(
    joinLines(
      route && `Route: ${route}.`,
      freeze && idleRailsNotice(ws, freeze),
      behavior,
      describePosition(requireTicket(ws)),
    ),
  );
}

export const routing: Decision = {
  waitsFor: 'triage',
  unanswered: ['Not triaged', 'triage <route>'],
  question: (host, active) => openQuestion(host, active.ticket, active),
  take: takeRoute,
};

/** Unlike `routing`, this also starts a ticket that has no history, or one that cannot be read. */
export async function triage(
  host: Host,
  route: Route | typeof SHAPE | undefined,
  id?: string,
  keepsOwn = false,
): Promise<Outcome> {
  const { ws } = host;
  requirePerson(ws, 'triage a ticket');
  const wanted = id ?? activePointer(ws)?.id ?? requireTicket(ws).ticket.id;
  requireSwitchable(ws, wanted);
  rejectStraySettings(ws);
  const [store, ledger] = [loadStore(ws), readSoundLedger(ws)];
  const ticket = findTicket(store, wanted);
  const known = attempt(() => ticketStateIn(ws, store, ledger, wanted)).value;
  if (isCompleted(ticket)) return held(`${escapeName(wanted)} is done.`);
  const startsAgain = !known || known.snapshot.hasTag('finished');
  if (!startsAgain && known.steps.length > 0 && !isOpenToTriage(known.snapshot)) {
    return held(`${escapeName(wanted)} has its route. To choose another, go back first: /adlc-rollback P0.`);
  }
  const begun = startsAgain ? undefined : known;
  if (!hasBase(begun)) rejectMisnamedFields(ticket, store.path);
  const question =
    route === SHAPE
      ? { title: `${DELEGATE.label}?`, body: forDialog(ticket), answers: [DELEGATE] }
      : await (route
          ? routeQuestion(ws, `${startAs(route)}?`, ticket, [route], begun)
          : openQuestion(host, ticket, begun));
  const keeping = keepsOwn && question.answers.find((answer) => answer.id.endsWith(KEEP_OWN));
  const confirmed = await ask(
    host,
    keeping ? { ...question, title: `${keeping.label}?`, body: forDialog(ticket), answers: [keeping] } : question,
  );
  if (!confirmed) return undecided(host, 'Not triaged', `triage ${route ?? '<route>'}`);
  requirePerson(ws, 'triage a ticket');
  return takeRoute(host, startsAgain ? startHistory(ws, wanted, { type: 'ticket.opened' }) : known, confirmed);
}

export interface TicketDraft extends ShapeRequest {
  /** Left out where the draft shapes the active ticket. */
  readonly title?: string;
  /** The tickets that must be done first. */
  readonly after?: readonly string[];
  readonly [field: string]: unknown;
}

async function draftSlice(host: Host, parent: ActiveTicket, change: TicketChange): Promise<Outcome> {
  const { ws, person } = host;
  const { ticket } = change;
  if (!ticket.rails?.length && !scopeMayHoldTests(ws, ticket))
    return held(
      'A slice starts with its tests, so it needs rails. Leave work that has no tests to the parent, which is built last.',
    );
  if (person && !(await person.confirm(`Add this slice to ${oneLine(parent.ticket.title)}?`, forDialog(ticket))))
    return held('The person did not confirm the slice. Nothing was created.');
  requirePerson(ws, 'add a slice');
  applyChange(ws, change);
  appendStart(ws, ticket.id, { type: person ? 'person.sliced' : 'ticket.opened' }, person);
  return passed(
    `Slice ${escapeName(ticket.id)} is created${person ? '' : ', and will wait for the person to triage it'}. Draft the next, or call adlc_advance.`,
  );
}

/**
 * One yes creates, activates and triages the ticket. With no one to ask, it waits in P0, where nothing can be written.
 * A `request` keeps its own words, whatever the draft says.
 */
export async function draftTicket(host: Host, draft: TicketDraft, request?: OutsideRequest): Promise<Outcome> {
  const { ws, person } = host;
  const words = request && { title: request.title, body: request.body, importedFrom: request.source };
  const { route, after, ...fields }: TicketDraft = { ...draft, ...words };
  requirePerson(ws, 'create a ticket');
  const current = loadTicketState(ws);
  const open = isActive(current) && current.snapshot.hasTag('enforcing') ? current : undefined;
  const isSame = !person || !fields.title || folded(fields.title) === folded(open?.ticket.title ?? '');
  if (open?.snapshot.hasTag('shapes') && !open.snapshot.hasTag('paused') && isSame)
    return takeShape(host, open, { ...fields, route });
  if (!fields.title || fields.body === undefined)
    return held('A new ticket needs a title and a body, and no ticket waits to be shaped. Nothing changed.');
  rejectStraySettings(ws);
  const parent = open?.snapshot.hasTag('plans') && !open.snapshot.hasTag('paused') ? open : undefined;
  const lineage = parent && { sliceOf: parent.ticket.id, edges: [{ to: parent.ticket.id }] };
  const { completed: _completed, sliceOf: _sliceOf, ...drafted } = fields;
  const ticket = validateTicket(
    {
      ...screenRecord(drafted),
      id: request?.id ?? mintId(fields.title),
      ...lineage,
      ...(!person && route && { route }),
    },
    'The draft',
  );
  const change: TicketChange = { operation: 'create', ticket, predecessors: after?.map((id) => completeId(ws, id)) };
  planChange(ws, change);
  rejectSourceAsRail(ticket);
  if (parent) return draftSlice(host, parent, change);

  requireSwitchable(ws, ticket.id);
  if (!person && open)
    return held(`${escapeName(open.ticket.id)} is active, and only the person changes tickets. Nothing was created.`);
  const question = await routeQuestion(
    ws,
    'Start this ticket?',
    ticket,
    suggestedFirst(route ?? suggestedRoute(ticket)),
  );
  const aside = open && `This puts ${oneLine(open.ticket.id)} (${oneLine(open.ticket.title, 60)}) aside.`;
  const confirmed = await ask(host, {
    ...question,
    body: joinBlocks(question.body, aside),
    answers: [...question.answers, COMMENT],
  });
  if (confirmed?.comment)
    return held(
      `Nothing was created. The person says: ${confirmed.comment}\nDraft the ticket again with that in mind.`,
    );
  if (person && !confirmed)
    return {
      ...held('The person did not confirm the ticket. Nothing was created. Ask them what to change.'),
      isUndecided: true,
    };
  requirePerson(ws, 'create a ticket');
  applyChange(ws, change);
  const opened = startHistory(ws, ticket.id, { type: 'ticket.opened' });
  if (confirmed) return takeRoute(host, opened, confirmed);
  pointAt(ws, ticket);
  return passed(describePosition(opened));
}
