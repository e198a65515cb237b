// A loose ticket has only a title and prose. The model gives it a scope, rails and a route, and nothing else.

import { posix } from 'node:path';
import { ROUTES, type Route, type Shape } from '../../../machines/vocabulary.ts';
import {
  AdlcError,
  askGit,
  CONFIG,
  escapeName,
  Globs,
  type Host,
  isOurs,
  isTestPath,
  isTrustRoot,
  joinLines,
  type Outcome,
  passed,
  screenRecord,
  splitNul,
  type Workspace,
} from '../../repo/index.ts';
import { mayHoldInlineTests, takeFreeze } from '../../tests/index.ts';
import {
  type ActiveTicket,
  applyChange,
  describeShape,
  planChange,
  recordSteps,
  requireTicket,
  type Ticket,
  withShape,
} from '../../ticket/index.ts';
import { describePosition } from '../gates/gate-run.ts';

/** Stands in place of a route, where the person leaves that to the model. */
export const SHAPE = 'shape';

export interface ShapeRequest {
  readonly scope?: readonly string[];
  readonly rails?: readonly string[];
  readonly route?: Route;
  readonly risk?: unknown;
}

/** Rust keeps tests inside source files, so such a ticket can be tested first without any rail. */
export function scopeMayHoldTests(ws: Workspace, { scope = [] }: Ticket): boolean {
  const globs = new Globs(scope, ws.ignoresCase);
  return splitNul(askGit(ws.root, ['ls-files', '-z']) ?? '').some(
    (path) => mayHoldInlineTests(path) && globs.matches(path),
  );
}

/** A rail freezes whole, so a source file that is named as one could never be built. */
export function rejectSourceAsRail({ scope = [], rails = [] }: Ticket): void {
  const both = rails.find((path) => mayHoldInlineTests(path) && !isTestPath(path) && scope.includes(path));
  if (both)
    throw new AdlcError(
      `${both} is in the scope, and as a rail it would freeze whole. Leave it out of the rails: the tests that P3 writes inside it freeze by themselves.`,
    );
}

const routeOf = ({ route }: Ticket): Route | undefined =>
  ROUTES.find((known) => known === String(route).trim().toLowerCase());

/** It has nowhere to write tests, and its author has not said that it needs none. */
export const isLoose = (ws: Workspace, ticket: Ticket): boolean =>
  !ticket.rails?.length && routeOf(ticket) !== 'trivial' && !(ticket.scope?.length && scopeMayHoldTests(ws, ticket));

/** A glob of the model's, from the root. Nobody sees it before the work begins, so it may not stand for everything. */
function checkedGlob(ws: Workspace, given: string): string {
  const glob = given.startsWith(`${ws.root}/`) ? given.slice(ws.root.length + 1) : given;
  if (escapeName(glob) !== glob) throw new AdlcError(`${JSON.stringify(glob)} has a control character.`);
  const globs = new Globs([glob], ws.ignoresCase);
  const isClosed = (path: string): boolean =>
    /^(\.\.|\.git)(\/|$)/i.test(path) || isOurs(path.toLowerCase()) || isTrustRoot(path, ws.ignoresCase);
  const closed = globs.matches(CONFIG)
    ? CONFIG
    : globs.readings.map(({ base }) => posix.normalize(base)).find(isClosed);
  if (closed)
    throw new AdlcError(
      `"${glob}" reaches ${closed}, which a ticket cannot change. Name the files or folders that the work needs.`,
    );
  return glob;
}

/** Checks what the model asks for. Whatever the person wrote on the ticket stays as it is. */
function shapeFor(ws: Workspace, ticket: Ticket, request: ShapeRequest): Shape {
  const asked = screenRecord(request);
  const globsOf = (field: 'scope' | 'rails'): readonly string[] =>
    ticket[field]?.length ? ticket[field] : (asked[field] ?? []).map((glob) => checkedGlob(ws, glob));
  const [scope, rails, route] = [globsOf('scope'), globsOf('rails'), routeOf(ticket) ?? asked.route ?? 'bounded'];
  const shape: Shape = { scope, rails, route, ...([ticket.risk, asked.risk].includes('high') && { risk: 'high' }) };
  const shaped = withShape(ticket, shape);
  planChange(ws, { operation: 'shape', ticket: shaped });
  rejectSourceAsRail(shaped);
  if (scope.length === 0) throw new AdlcError('The scope is empty. Name the files that the build will change.');
  const frozen = new Globs(rails, ws.ignoresCase);
  const source = scope.find((path) => !isTestPath(path) && !rails.includes(path) && frozen.matches(path));
  if (source)
    throw new AdlcError(`The rails would freeze ${source}, which is in the scope. Name only test files as rails.`);
  if (route !== 'trivial' && rails.length === 0 && !scopeMayHoldTests(ws, shaped))
    throw new AdlcError(
      `The ${route} route writes tests first, so name their files as rails. A change with no behaviour to test takes the trivial route.`,
    );
  return shape;
}

/** The person has left the shape to the model, so nobody is asked. */
export async function takeShape({ ws }: Host, active: ActiveTicket, request: ShapeRequest): Promise<Outcome> {
  const shape = shapeFor(ws, active.ticket, request);
  const ticket = withShape(active.ticket, shape);
  const freeze = shape.route === 'trivial' ? await takeFreeze(ws, ticket) : undefined;
  // The step is recorded last, so that after a kill the model can call again.
  applyChange(ws, { operation: 'shape', ticket });
  const moved = await recordSteps(ws, requireTicket(ws, ticket.id), [{ type: 'model.shaped', ...shape, freeze }]);
  return passed(joinLines('The ticket is shaped.', ...describeShape(shape), describePosition(moved)));
}
