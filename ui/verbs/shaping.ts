// The verbs that help to shape a ticket before it is built.

import { readFileSync } from 'node:fs';
import { describeForecast, forecastMerges, routeModel } from '../../src/flow/index.ts';
import {
  AdlcError,
  at,
  bullets,
  decode,
  describeEnding,
  escapeName,
  fenced,
  joinBlocks,
  joinLines,
  oneLine,
  plural,
  portable,
  requireText,
  runCommand,
  settingsOrDefaults,
  specPathOf,
  succeeded,
} from '../../src/repo/index.ts';
import {
  coldstartPrompt,
  describeGap,
  type Gap,
  isBlocking,
  type JudgedGate,
  judge,
  premortemPrompt,
  promptOnly,
} from '../../src/review/index.ts';
import { lintSpec, specFaults } from '../../src/tests/index.ts';
import {
  append,
  type Draft,
  hashesOf,
  isCompleted,
  loadWholeStore,
  readSpec,
  type Ticket,
  ticketHash,
} from '../../src/ticket/index.ts';
import { diagnose } from '../setup/doctor.ts';
import {
  type Call,
  flag,
  namedTicket,
  type Reply,
  STORE,
  TICKET,
  ticketIdOf,
  type Verbs,
  verdict,
  word,
} from './verb.ts';

const MAX_AMBIGUITY = 0.25;
const JUDGED_FLAGS = [flag('prompt-only'), flag('record-verdict', 'file')];

const openTickets = (call: Call): Ticket[] => loadWholeStore(call.ws).tickets.filter((ticket) => !isCompleted(ticket));
const listGaps = (gaps: readonly Gap[]): string => bullets(gaps.map(describeGap));

function specOf(call: Call): { path: string; text: string } {
  const absolute =
    call.words[0] === undefined ? at(call.ws, specPathOf(namedTicket(call).id)) : call.path(call.words[0]);
  const path = portable(call.ws, absolute);
  return { path, text: requireText(absolute, path) };
}

/** Handles --prompt-only and --record-verdict, which need no model. Returns undefined when the model is to be asked. */
function withoutModel(
  call: Call,
  gate: JudgedGate,
  prompt: string,
  entries: readonly Omit<Draft, 'gate'>[],
): Reply | undefined {
  const file = call.text('record-verdict');
  if (file !== undefined) {
    const answer = (file === '-' ? decode(readFileSync(0), 'The verdict') : requireText(call.path(file), file)).trim();
    if (answer === '') throw new AdlcError('The verdict is empty.');
    const common = { promptOnly: true, usageStatus: 'unreported', verdict: answer };
    const drafts = entries.map((entry) => ({ ...entry, gate, data: { ...common, ...(entry.data as object) } }));
    const recorded = append(call.ws, drafts);
    return verdict(true, `The ${gate} verdict is recorded.`, { recorded });
  }
  if (call.has('prompt-only')) return verdict(true, promptOnly(gate, prompt), { prompt: promptOnly(gate, prompt) });
  if (!call.host.models)
    throw new AdlcError(
      `${gate} needs a model. In pi it runs through adlc_gate; here, --prompt-only prints the question.`,
    );
  return undefined;
}

async function specLint(call: Call): Promise<Reply> {
  const { path, text } = specOf(call);
  const prompt = fenced('The spec', text);
  const printed = call.has('llm') || call.has('prompt-only') ? withoutModel(call, 'spec-lint', prompt, []) : undefined;
  if (printed) return printed;
  const criteria = lintSpec(text);
  const gaps = call.has('llm') ? await judge(call.host, 'spec-lint', prompt) : [];
  const faults = [...specFaults(criteria), ...gaps.filter(isBlocking).map(describeGap)];
  const notes = gaps.filter((gap) => !isBlocking(gap)).map(describeGap);
  if (call.has('record') && faults.length === 0) {
    const files = hashesOf(call.ws, [path]);
    append(call.ws, [{ gate: 'spec-lint', ticket: call.required('ticket'), data: { verified: true }, files }]);
  }
  const verified = criteria.filter(({ status }) => status === 'VERIFIED').length;
  const json = { file: path, total: criteria.length, verified, wishes: criteria.length - verified, criteria };
  const heading = `${verified} of ${criteria.length} criteria can be checked.`;
  return verdict(faults.length === 0, joinLines(heading, ...faults, ...notes), json);
}

async function premortem(call: Call): Promise<Reply> {
  const { path, text } = specOf(call);
  const prompt = premortemPrompt(call.ws, text);
  const printed = withoutModel(call, 'premortem', prompt, [
    { ticket: ticketIdOf(call), data: { specPath: path }, files: hashesOf(call.ws, [path]) },
  ]);
  if (printed) return printed;
  const gaps = await judge(call.host, 'premortem', prompt);
  const heading = `The premortem names ${plural(gaps.length, 'risk')}.`;
  return verdict(true, joinLines(heading, listGaps(gaps)), { specPath: path, gaps });
}

async function coldstart(call: Call): Promise<Reply> {
  const tickets = call.has('all') ? openTickets(call) : [namedTicket(call, call.words[0])];
  const promptFor = (ticket: Ticket): string => coldstartPrompt(ticket, readSpec(call.ws, ticket.id)?.text);
  const asked = tickets.map(
    (ticket) => `${promptFor(ticket)}\n\nAdd "ticketHash": "${ticketHash(ticket)}" to the answer for this ticket.`,
  );
  const entries = tickets.map(({ id }) => ({ ticket: id, data: { ticketIds: [id] } }));
  const printed = withoutModel(call, 'coldstart', asked.join('\n\n'), entries);
  if (printed) return printed;
  const results: { id: string; gaps: Gap[] }[] = [];
  for (const ticket of tickets)
    results.push({ id: ticket.id, gaps: await judge(call.host, 'coldstart', promptFor(ticket)) });
  const ok = results.every(({ gaps }) => !gaps.some(isBlocking));
  const lines = results.flatMap(({ id, gaps }) => [`${escapeName(id)}: ${plural(gaps.length, 'gap')}`, listGaps(gaps)]);
  return verdict(ok, joinLines(...lines), { ok, results });
}

function parallaxSubject(call: Call): string {
  if (call.has('edge'))
    return joinBlocks(
      'Read the contract between these two tickets.',
      ...[0, 1].map((index) => coldstartPrompt(namedTicket(call, call.word(index, 'two tickets')))),
    );
  const file = call.optionalPath('file');
  const text = call.text('request') ?? call.text('route') ?? (file && requireText(file));
  if (!text?.trim())
    throw new AdlcError('Give --request <text>, --file <path>, --route <question> or --edge <id> <id>.');
  return fenced(call.has('route') ? 'The question' : 'The request', text);
}

async function parallax(call: Call): Promise<Reply> {
  const prompt = parallaxSubject(call);
  const printed = withoutModel(call, 'parallax', prompt, [{ ticket: ticketIdOf(call) }]);
  if (printed) return printed;
  const count = Math.min(9, Math.trunc(call.number('n', 2) ?? 3));
  const readings = await Promise.all(Array.from({ length: count }, () => judge(call.host, 'parallax', prompt)));
  const score = readings.filter((gaps) => gaps.some(isBlocking)).length / count;
  const gaps = [...new Map(readings.flat().map((gap) => [gap.what, gap])).values()];
  const heading = `Ambiguity ${score.toFixed(2)}: the share of ${count} fresh readers who had to guess.`;
  return verdict(score <= MAX_AMBIGUITY, joinLines(heading, listGaps(gaps)), { score, n: count, gaps });
}

/** The checks of `doctor` that any agent needs, and then the commands that the flags ask for. */
async function preflight(call: Call): Promise<Reply> {
  const { ws, host } = call;
  const needed = diagnose(ws, ['bash', 'git', 'repository', 'write', 'branch']);
  const checks = needed.map(({ name, level, detail }) => ({ name, ok: level === 'ok', detail }));
  const commands = { worktrees: 'git worktree list', gh: 'gh auth status', 'test-cmd': call.text('test-cmd') };
  const { timeoutSeconds } = settingsOrDefaults(ws);
  for (const [name, command] of Object.entries(commands)) {
    if (!command || !call.has(name)) continue;
    const result = await runCommand(command, { cwd: ws.root, timeoutSeconds, signal: host.signal });
    checks.push({ name, ok: succeeded(result), detail: describeEnding(result) });
  }
  const ok = checks.every((check) => check.ok);
  const lines = checks.map((check) => `${check.ok ? '✓' : '✗'} ${check.name}: ${check.detail}`);
  return verdict(ok, joinLines(...lines), { ok, checks });
}

export const verbs: Verbs = {
  preflight: {
    summary: 'check that an agent can work here',
    takes: [flag('test-cmd', 'command'), flag('gh'), flag('worktrees')],
    run: preflight,
  },
  'spec-lint': {
    summary: 'check that each criterion names its verification',
    takes: [word('spec'), TICKET, flag('record'), flag('llm'), flag('prompt-only')],
    run: specLint,
  },
  parallax: {
    summary: 'have fresh readers say where a request makes them guess',
    takes: [
      flag('request', 'text'),
      flag('file', 'path'),
      flag('route', 'question'),
      flag('edge'),
      word('id', 'id'),
      flag('n', 'readers'),
      TICKET,
      ...JUDGED_FLAGS,
    ],
    run: parallax,
  },
  premortem: {
    summary: 'name the likely ways that a spec fails',
    takes: [word('spec'), TICKET, ...JUDGED_FLAGS],
    run: premortem,
  },
  coldstart: {
    summary: 'ask whether a fresh agent could do the ticket',
    takes: [word('id'), flag('all'), STORE, ...JUDGED_FLAGS],
    run: coldstart,
  },
  'merge-forecast': {
    summary: 'forecast which open tickets would collide',
    takes: [flag('width', 'n'), STORE],
    run: async (call) => {
      const forecast = await forecastMerges(call.ws, openTickets(call));
      const width = call.number('width', 1);
      const ok = width === undefined ? forecast.risky.length === 0 : width <= Math.max(1, forecast.certifiedWidth);
      const pairs = forecast.risky.map(({ a, b, score, reason }) => oneLine(`${a} and ${b} (${score}): ${reason}`));
      return verdict(ok, joinLines(describeForecast(forecast), bullets(pairs)), { ok, ...forecast });
    },
  },
  'model-router': {
    summary: 'suggest a model tier for each open ticket',
    takes: [flag('floor', 'density'), STORE],
    run: (call) => {
      const assignments = openTickets(call).map((ticket) => routeModel(ticket, call.number('floor') ?? 0.2));
      const ok = !assignments.some(({ belowFloor }) => belowFloor);
      const lines = assignments.map(({ id, tier, reason }) => oneLine(`${id}: ${tier}, ${reason}`));
      return verdict(ok, joinLines(...lines) || 'There is no open ticket.', { ok, assignments });
    },
  },
};
