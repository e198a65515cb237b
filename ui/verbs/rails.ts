// The verbs for a ticket's tests.

import { viewTests } from '../../src/flow/index.ts';
import { runGuarded } from '../../src/guard/index.ts';
import {
  AdlcError,
  bullets,
  commitTree,
  forkPoint,
  joinLines,
  oneLine,
  plural,
  requireCommit,
  workTree,
} from '../../src/repo/index.ts';
import { describeReach, guardRails, hollowTest, mutated, requestOf, testCommandOf } from '../../src/tests/index.ts';
import {
  allowedMarkers,
  append,
  changeBetween,
  changeOf,
  hashesOf,
  isActive,
  loadTicketState,
  requireTicket,
  typed,
} from '../../src/ticket/index.ts';
import {
  type Call,
  flag,
  type Reply,
  repeatable,
  replyOf,
  STORE,
  TICKET,
  ticketIdOf,
  type Verbs,
  verdict,
} from './verb.ts';

const baseOf = (call: Call): string =>
  call.has('base') ? requireCommit(call.ws, call.required('base')) : forkPoint(call.ws);

async function railsGuard(call: Call): Promise<Reply> {
  const { ws } = call;
  const id = ticketIdOf(call);
  const active = id === undefined ? undefined : requireTicket(ws, id);
  const railGlobs = call.has('rails') ? call.list('rails') : (active?.ticket.rails ?? []);
  const freeze =
    active?.steps.length && !call.has('rails') && !call.has('base') ? active.snapshot.context.freeze : undefined;
  if (railGlobs.length === 0 && !freeze?.written)
    throw new AdlcError('There are no rails to guard. Name a ticket that has some, or pass --rails.');
  const base = baseOf(call);
  const { violations, railFiles } = await guardRails(ws, {
    base,
    globs: railGlobs,
    allowed: active ? allowedMarkers(active.ticket) : [],
    freeze,
  });
  const flags = {
    railsDiffEmpty: !violations.some(({ type }) => type === 'rail-edit'),
    suppressionsClean: !violations.some(({ type }) => type === 'suppression'),
  };
  const passed = violations.length === 0;
  if (call.has('record') && passed)
    append(ws, [typed('rails-check', id, { base, ...flags, railFiles: hashesOf(ws, railFiles) })]);
  const lines = violations.map((found) =>
    oneLine(
      found.type === 'rail-edit'
        ? `${found.file} is a rail, and has changed`
        : `${found.file}:${found.lineNo} adds "${found.marker}"`,
    ),
  );
  const text = passed
    ? `rails-guard passes: ${plural(railFiles.length, 'rail')} unchanged, no new suppression.`
    : `rails-guard fails:\n${bullets(lines, 100)}`;
  return verdict(passed, text, {
    tool: 'rails-guard',
    base,
    ticket: id ?? null,
    railGlobs,
    ...flags,
    passed,
    violations,
  });
}

async function hollow(call: Call): Promise<Reply> {
  const { ws, host } = call;
  const command = call.text('test-cmd') ?? testCommandOf(ws);
  if (!command) throw new AdlcError('There is no test command. Pass --test-cmd.');
  const state = loadTicketState(ws);
  const base =
    !call.has('base') && isActive(state) && state.steps.length > 0
      ? (await changeOf(ws, state)).baseline.tree
      : await commitTree(ws, baseOf(call));
  const subject = {
    change: changeBetween(ws, base, await workTree(ws)),
    request: isActive(state) ? requestOf(ws, state) : '',
  };
  const start = () => hollowTest(host, subject, command, call.number('max', 1) ?? 20, call.has('test-cmd'));
  // When the model calls this verb, the tests run code that it wrote, so the guard checks what they change.
  const reach = host.models ? (await runGuarded(ws, state, start)).result : await start();
  const mutants = reach.tried.map(({ mutant, survived }) => {
    const {
      file,
      lines: [line = 1],
      what,
    } = mutant;
    const lineIn = (text: string): string => text.split('\n')[line - 1]?.trim() ?? '';
    return {
      file: file.path,
      line,
      what,
      original: lineIn(file.text),
      mutated: lineIn(mutated(mutant)),
      killed: !survived,
    };
  });
  const survivors = mutants.filter(({ killed }) => !killed);
  const unreached = reach.unreached.map(({ file, missed }) => ({ file: file.path, lines: missed }));
  const [total, survived] = [mutants.length, survivors.length];
  const summary = { total, killed: total - survived, survived, possible: reach.possible };
  const passed = survived + unreached.length === 0;
  if (call.has('record') && total > 0 && passed)
    append(ws, [{ gate: 'hollow-test', ticket: ticketIdOf(call), data: { method: 'mutation', ...summary } }]);
  const words = describeReach(reach);
  const text = joinLines(words.mutants ?? 'No mutant of the changed lines was tried.', ...words.gaps);
  return verdict(passed, text, {
    tool: 'hollow-test',
    ...summary,
    survivors,
    mutants,
    unreached,
    notChecked: words.gaps,
  });
}

export const verbs: Verbs = {
  tests: {
    summary: 'run the tests and judge them as the current gate would, without taking a step',
    takes: [TICKET],
    run: async (call) => replyOf(await viewTests(call.host, call.ticket())),
  },
  'rails-guard': {
    summary: 'check the work tree and the index for changed rails and new suppressions',
    takes: [flag('base', 'ref'), TICKET, STORE, repeatable(flag('rails', 'glob')), flag('record')],
    run: railsGuard,
  },
  'hollow-test': {
    summary: 'list the changed lines that no test runs, or that can be broken unnoticed',
    takes: [flag('test-cmd', 'command'), flag('base', 'ref'), flag('max', 'n'), TICKET, flag('record')],
    run: hollow,
  },
};
