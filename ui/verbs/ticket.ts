// `adlc-pi ticket`.

import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import { namedRequest } from '../../src/flow/index.ts';
import {
  AdlcError,
  byBytes,
  decode,
  escapeName,
  GateRefusal,
  isRecord,
  type JsonObject,
  joinLines,
  oneLine,
  parseJson,
  plural,
  repoPath,
  requireJson,
  requirePerson,
  requireText,
} from '../../src/repo/index.ts';
import {
  applyChange,
  bodyOf,
  type Imported,
  importRequests,
  isCompleted,
  loadWholeStore,
  mintId,
  planChange,
  readRequests,
  storeHash,
  type Ticket,
  type TicketChange,
  ticketHash,
  toSortedJson,
  validateTicket,
} from '../../src/ticket/index.ts';
import {
  type Call,
  flag,
  namedTicket,
  oneOf,
  REASON,
  type Reply,
  required,
  STORE,
  type Verbs,
  verdict,
  word,
} from './verb.ts';

function inputOf(call: Call): JsonObject {
  const name = call.required('input');
  const value =
    name === '-' ? parseJson(decode(readFileSync(0), 'The input'), 'The input') : requireJson(call.path(name), name);
  if (!isRecord(value)) throw new AdlcError(`${name} must contain one ticket, as a JSON object.`);
  return value;
}

function change(call: Call, operation: TicketChange['operation'], ticket: Ticket): Reply {
  const { ws } = call;
  const isDryRun = !call.has('write');
  const planned = planChange(ws, { operation, ticket });
  const sensitive =
    operation === 'archive' && !isCompleted(ticket) ? ['archives a ticket that is not completed'] : planned.sensitive;
  if (!isDryRun) requirePerson(ws, 'change a ticket');
  if (!isDryRun && sensitive.length > 0 && !call.has('authorize'))
    throw new GateRefusal(`This ${sensitive.join(', ')}. Add --authorize if you mean it.`);
  const { tickets } = isDryRun ? planned : applyChange(ws, { operation, ticket }, call.text('reason'));
  const json = {
    ok: true,
    operation,
    dryRun: isDryRun,
    applied: !isDryRun,
    ticketId: ticket.id,
    ticket,
    sensitive,
    ticketHash: ticketHash(ticket),
    storeHash: storeHash(tickets),
  };
  const heading = isDryRun
    ? `Would ${operation} ${escapeName(ticket.id)}. Add --write to do it.`
    : `${escapeName(ticket.id)} is ${operation}d.`;
  return verdict(true, joinLines(heading, ...sensitive.map((how) => `This ${escapeName(how)}.`)), json);
}

function update(call: Call): Reply {
  const input = inputOf(call);
  const before = namedTicket(call, call.words[1] ?? (typeof input.id === 'string' ? input.id : undefined));
  if (call.has('expect') && call.text('expect') !== ticketHash(before))
    throw new GateRefusal(`${before.id} has changed since you read it: its hash is now ${ticketHash(before)}.`);
  const merged = 'id' in input && 'title' in input ? input : { ...before, ...input };
  const ticket = validateTicket(merged, call.required('input'));
  if (ticket.id !== before.id) throw new AdlcError('A ticket’s id cannot change.');
  return change(call, 'update', ticket);
}

function describeImported({ request, ticket, isNew }: Imported): string {
  const differs = bodyOf(ticket) !== request.body && 'with other words, which `ticket update` changes';
  const note = isCompleted(ticket) ? ', and done' : differs ? `, ${differs}` : '';
  return `${oneLine(ticket.id)}  ${oneLine(ticket.title)}${isNew ? '' : ` (there already${note})`}`;
}

async function importTickets(call: Call): Promise<Reply> {
  const { ws } = call;
  const typed = call.word(1, "the Markdown file, or the issue (in a shell, '#12' needs its quotes)");
  const [isDryRun, by] = [!call.has('write'), call.text('by')];
  if (by !== undefined && by !== 'items' && by !== 'headings') throw new AdlcError('--by takes items or headings.');
  if (!isDryRun) requirePerson(ws, 'create a ticket');
  const [issue, path] = [await namedRequest(ws, typed), call.path(typed)];
  const requests = issue
    ? [issue]
    : readRequests(requireText(path, typed), repoPath(ws.root, path) ?? basename(path), by);
  const imported = importRequests(ws, requests, isDryRun);
  const count = imported.filter(({ isNew }) => isNew).length;
  const summary = isDryRun
    ? `Would create ${plural(count, 'ticket')}. Add --write to do it.${issue ? '' : ' If the file is misread, add --by items or --by headings.'}`
    : `Created ${plural(count, 'ticket')}. Commit .adlc/, then run \`adlc-pi work\`.`;
  return verdict(
    true,
    joinLines(...imported.map(describeImported), count > 0 ? summary : 'There is nothing new to import.'),
    {
      ok: true,
      operation: 'import',
      dryRun: isDryRun,
      tickets: imported.map(({ ticket, isNew }) => ({ ...ticket, isNew })),
    },
  );
}

const withId = (fields: JsonObject): JsonObject => ({ id: mintId(fields.title), ...fields });

export const verbs: Verbs = {
  ticket: {
    summary: 'read and change the ticket store',
    takes: [
      required(oneOf('list', 'show', 'create', 'update', 'complete', 'archive')),
      word('id'),
      flag('input', 'file'),
      flag('expect', 'hash'),
      REASON,
      flag('authorize'),
      flag('write'),
      STORE,
    ],
    orTakes: [
      required(oneOf('import')),
      required(word('file.md|#12|URL')),
      flag('by', 'items|headings'),
      flag('write'),
      STORE,
    ],
    run: (call) =>
      call.dispatch({
        list: () => {
          const tickets = loadWholeStore(call.ws).tickets.toSorted((a, b) => byBytes(a.id, b.id));
          const lines = tickets.map(
            (ticket) => `${oneLine(ticket.id)}  ${oneLine(ticket.title)}${isCompleted(ticket) ? ' (done)' : ''}`,
          );
          const json = tickets.map((ticket) => ({
            id: ticket.id,
            title: ticket.title,
            ticketHash: ticketHash(ticket),
          }));
          return verdict(true, lines.join('\n') || 'There are no tickets.', json);
        },
        show: () => {
          const ticket = namedTicket(call, call.words[1]);
          const hashes = { ticketHash: ticketHash(ticket), storeHash: storeHash(loadWholeStore(call.ws).tickets) };
          return verdict(true, toSortedJson(ticket), { ticket, ...hashes });
        },
        create: () => change(call, 'create', validateTicket(withId(inputOf(call)), call.required('input'))),
        import: () => importTickets(call),
        update: () => update(call),
        complete: () => change(call, 'complete', { ...namedTicket(call, call.word(1, 'the ticket')), completed: true }),
        archive: () => change(call, 'archive', namedTicket(call, call.word(1, 'the ticket'))),
      }),
  },
};
