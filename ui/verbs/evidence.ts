// The verbs for a phase's evidence, and for reviews made outside pi.

import { parsePhase } from '../../src/flow/index.ts';
import { recordExternalReview, runPhase, writeReviewInput } from '../../src/proof/index.ts';
import {
  AdlcError,
  bullets,
  evidenceDirOf,
  joinLines,
  loadSettings,
  messageOf,
  oneLine,
  pretty,
  requireJson,
  worktreeRevision,
  writeAtomic,
} from '../../src/repo/index.ts';
import { recordFinding, tallyRounds } from '../../src/review/index.ts';
import { captureBehavior, compareBehavior, describeComparison } from '../../src/tests/index.ts';
import { describeNote, describeTicket } from '../../src/ticket/index.ts';
import {
  type Call,
  DIR,
  flag,
  namedTicket,
  oneOf,
  type Reply,
  repeatable,
  required,
  TICKET,
  type Verbs,
  verdict,
  word,
} from './verb.ts';

async function run(call: Call): Promise<Reply> {
  const wanted = parsePhase(call.word(0, 'a phase, p0 to p7'));
  const report = await runPhase(call.ws, wanted, call.ticket(), call.text('revision'));
  const { ok, phase, skippedByRoute, missing = [], errors = [] } = report;
  if (skippedByRoute) return verdict(ok, `${phase} was skipped by the ${skippedByRoute} route.`, report);
  if (ok && report.proseOnly)
    return verdict(
      ok,
      `${phase} passes. The change is prose alone, so one round of the diff lens reviewed it.`,
      report,
    );
  if (report.waived)
    return verdict(ok, `${phase} passes, because the person waived:\n${bullets(report.waived)}`, report);
  const lack = missing.length > 0 && `Missing evidence: ${missing.join(', ')}.`;
  return verdict(ok, ok ? `${phase} passes.` : joinLines(`${phase} fails.`, lack, ...errors), report);
}

async function prosecute(call: Call): Promise<Reply> {
  const { ws } = call;
  if (call.has('record-finding')) {
    const [file, desc, category, severity, status] = ['file', 'desc', 'category', 'severity', 'verdict'].map((name) =>
      call.text(name),
    );
    const finding = recordFinding(ws, { file, desc, category, severity, verdict: status, line: call.number('line') });
    return verdict(true, 'The finding is recorded.', finding);
  }
  try {
    const ticket = call.required('ticket');
    const review = {
      inputPath: call.path(call.required('input')),
      ticket,
      target: call.text('target'),
      revision: call.text('revision'),
      base: call.text('base'),
    };
    const { isComplete, target, revision, passes, openFindings } = await recordExternalReview(ws, review);
    const lack =
      openFindings.length > 0
        ? `findings are open (${openFindings.map(({ id }) => id).join(', ')})`
        : 'it must end with dry passes of three distinct lenses';
    const message = isComplete
      ? `The review of ${revision} is complete and on the record.`
      : `The review is not complete: ${lack}.`;
    return verdict(isComplete, message, {
      status: isComplete ? 'pass' : 'gate-fail',
      target,
      ticket,
      revision,
      passes,
      openFindings,
      message,
    });
  } catch (error) {
    const text = messageOf(error);
    return { code: 1, text, json: { status: 'op-error', errors: text.split('\n') } };
  }
}

async function tally(call: Call): Promise<Reply> {
  const { ws } = call;
  const name = call.required('input');
  const { dryRounds } = loadSettings(ws).review;
  const { passes, verdicts, ...counted } = tallyRounds(requireJson(call.path(name), name), name, dryRounds);
  let input: string | undefined;
  if (counted.status === 'dry' && call.has('write')) {
    const ticket = namedTicket(call);
    const { revision } = counted;
    if (!revision)
      throw new AdlcError(`${name} needs "revision": what \`adlc-pi revision\` printed before the review began.`);
    const dry = {
      ticket: ticket.id,
      revision,
      command: 'review-tally',
      preamble: describeTicket(ticket),
      review: { passes, verdicts, notes: counted.notes },
    };
    const folder = `${evidenceDirOf(ticket.id)}/review-${revision.slice(-12).replace(/\W/g, '')}`;
    input = writeReviewInput(ws, folder, dry);
  }
  const keys = counted.toVerify.map(({ key }) => JSON.stringify(key));
  const survivors = counted.survivors.map(({ file, line_start, title, verified }) =>
    oneLine(`${file}:${line_start} ${title}${verified ? '' : ' (unverified)'}`),
  );
  const text = {
    hunt: joinLines(
      `Run round ${counted.round}: all five lenses, each a fresh agent.`,
      counted.brief && `Tell each of them this too:\n${counted.brief}`,
    ),
    verify: `Verify each of these, and add its votes under its key:\n${bullets(keys, 200)}`,
    inconclusive: `Round ${counted.round} is inconclusive. Run these lenses again: ${counted.failedLenses.join(', ')}.`,
    found: `These findings survived:\n${bullets(survivors, 200)}`,
    dry: input
      ? `The review is dry. Record it: adlc-pi prosecute --input ${input} --ticket ${namedTicket(call).id}`
      : 'The review is dry.',
  }[counted.status];
  const notes =
    counted.notes.length > 0 && `Notes, which do not block:\n${bullets(counted.notes.map(describeNote), 200)}`;
  return verdict(counted.status === 'dry', joinLines(text, notes), { ...counted, input });
}

export const verbs: Verbs = {
  run: {
    summary: 'check a phase’s evidence, and the ledger’s hash chain',
    takes: [required(word('phase')), TICKET, flag('revision', 'revision'), DIR],
    run,
  },
  revision: {
    summary: 'print the work tree’s revision, for a review made outside pi',
    takes: [repeatable(flag('exclude', 'path'))],
    run: async (call) => {
      const excluded = call.list('exclude').map((path) => call.portablePath(path));
      const revision = await worktreeRevision(call.ws, excluded);
      return verdict(true, revision, { revision });
    },
  },
  prosecute: {
    summary: 'record a review that was made outside pi, or one finding',
    takes: [
      required(flag('input', 'file')),
      required(TICKET),
      flag('target', 'text'),
      flag('revision', 'revision'),
      flag('base', 'ref'),
      DIR,
    ],
    orTakes: [
      required(flag('record-finding')),
      required(flag('file', 'path')),
      required(flag('desc', 'text')),
      flag('category', 'name'),
      flag('severity', 'level'),
      flag('line', 'n'),
      flag('verdict', 'word'),
    ],
    run: prosecute,
  },
  'review-tally': {
    summary: 'count a review’s rounds: dedupe, survival, dryness',
    takes: [required(flag('input', 'file')), TICKET, flag('write')],
    run: tally,
  },
  'behavior-diff': {
    summary: 'snapshot routes and commands, or compare two snapshots',
    takes: [required(oneOf('capture')), required(flag('config', 'file')), required(flag('out', 'file'))],
    orTakes: [required(oneOf('compare')), required(word('before')), required(word('after'))],
    run: (call) =>
      call.dispatch({
        capture: async () => {
          const out = call.required('out');
          const snapshot = await captureBehavior(call.ws.root, call.path(call.required('config')), call.host.signal);
          writeAtomic(call.path(out), pretty(snapshot));
          const seen = [...snapshot.routes, ...(snapshot.commands ?? [])];
          const errored = seen.filter(({ error }) => error !== undefined).length;
          const [total, ok] = [seen.length, seen.length - errored];
          return verdict(true, `Captured ${ok} of ${total} in ${out}.`, { out, total, ok, errored });
        },
        compare: () => {
          const result = compareBehavior(
            call.path(call.word(1, 'the snapshot from before')),
            call.path(call.word(2, 'the snapshot from after')),
          );
          const { identical, changed, unreachable, onlyInBefore, onlyInAfter } = result;
          const isSame = [changed, unreachable, onlyInBefore, onlyInAfter].every((list) => list.length === 0);
          const counts = { identical: identical.length, changed: changed.length, unreachable: unreachable.length };
          return verdict(isSame, describeComparison(result), { ...counts, result });
        },
      }),
  },
};
