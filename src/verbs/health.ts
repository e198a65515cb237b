import { attempt } from '../base/errors.ts';
import { MIB, requireText } from '../base/files.ts';
import { Globs } from '../base/glob.ts';
import type { JsonObject } from '../base/json.ts';
import { bullets } from '../base/text.ts';
import { isBypassRequested, recordBypass } from '../health/build-gate.ts';
import { CHURN_EDITS, describeSignal, detectFlail, editedPaths, errorSignatures } from '../health/flail.ts';
import {
  grantBypass,
  type Operation,
  repairHandoff,
  requireSessionId,
  resumeHandoff,
  unlockHandoff,
  writeHandoff,
} from '../health/handoff.ts';
import { append, hashesOf } from '../ledger/append.ts';
import { typed } from '../ledger/entry.ts';
import { portable } from '../record/artifacts.ts';
import { riskOf } from '../tickets/risk.ts';
import { requirePerson } from '../workspace/authority.ts';
import { namedTicket } from './named-ticket.ts';
import { type Call, type Reply, type Verbs, verdict } from './verb.ts';

const DEPTH_THRESHOLD = 40;
const BYTES_THRESHOLD = 8 * MIB;

function handoff(call: Call): Reply | Promise<Reply> {
  requirePerson(call.ws, 'use the handoff verbs');
  const perform = (action: (operation: Operation) => JsonObject) => (): Reply => {
    const [command, write] = [call.words[0], call.has('write')];
    const session = requireSessionId(call.text('session'), '--session');
    const result = action({ ws: call.ws, session, write });
    return verdict(
      true,
      write
        ? `handoff ${command} is done for ${session}.`
        : `handoff ${command} would succeed for ${session}. Add --write to do it.`,
      { tool: 'handoff', command, dryRun: !write, ...result },
    );
  };
  const host = call.text('host');
  return call.dispatch({
    write: perform((operation) =>
      writeHandoff(operation, { ticket: call.text('ticket'), host, contentHash: call.text('content-hash') }),
    ),
    resume: perform((operation) =>
      resumeHandoff(operation, requireSessionId(call.text('deny-session'), '--deny-session')),
    ),
    bypass: perform((operation) => grantBypass(operation, call.text('unbound-reason'), call.text('ticket'))),
    repair: perform((operation) =>
      repairHandoff(operation, { ticket: call.required('ticket'), host, contentHash: call.required('content-hash') }),
    ),
    unlock: perform((operation) =>
      unlockHandoff(operation, {
        pid: Number(call.required('pid')),
        started_at: call.required('started-at'),
        host: call.required('host'),
        nonce: call.required('nonce'),
      }),
    ),
  });
}

function buildGate(call: Call): Reply {
  const { ws } = call;
  const ticket = namedTicket(call, call.words[0]);
  const { tier, signals } = riskOf(ticket);
  const path = call.optionalPath('transcript');
  const transcript = path ? requireText(path) : '';
  const depth = call.number('depth') ?? transcript.match(/"type"\s*:\s*"(tool_use|toolCall)"/g)?.length ?? 0;
  const sessionBytes = call.number('session-bytes') ?? Buffer.byteLength(transcript);
  const degraded = depth >= DEPTH_THRESHOLD || sessionBytes >= BYTES_THRESHOLD;
  const isAtRisk = tier === 'high' && degraded;
  const bypass =
    isAtRisk && isBypassRequested(ws)
      ? attempt(() => {
          requirePerson(ws, 'override the build gate');
          recordBypass(ws, ticket, { depth, sessionBytes, reason: call.text('reason') ?? 'ADLC_BUILD_GATE_BYPASS=1' });
        })
      : undefined;
  const overridden = bypass !== undefined && bypass.error === undefined;
  const denial = `a degraded session cannot build a high-risk ticket; go on in a fresh one${bypass?.error ? ` (the bypass was not recorded: ${bypass.error})` : ''}`;
  const reason = overridden
    ? 'the override is on the record'
    : isAtRisk
      ? denial
      : degraded
        ? 'the ticket is not high-risk'
        : 'the session is not degraded';
  const decision = isAtRisk && !overridden ? 'deny' : 'allow';
  const json = {
    tool: 'build-gate',
    ticket: ticket.id,
    riskTier: tier,
    signals,
    depth,
    sessionBytes,
    depthThreshold: DEPTH_THRESHOLD,
    bytesThreshold: BYTES_THRESHOLD,
    degraded,
    decision,
    reason,
    overridden,
  };
  return verdict(decision === 'allow', `${decision}: ${reason}.`, json);
}

function flailDetector(call: Call): Reply {
  const { ws } = call;
  const logFile = portable(ws, call.path(call.word(0, 'the log file')));
  const log = requireText(call.path(call.word(0, 'the log file')), logFile);
  const edits = editedPaths(log).map((path) => portable(ws, path));
  const scope = new Globs(call.has('scope') ? call.list('scope') : ['**']);
  const bytes = Buffer.byteLength(log);
  const signals = detectFlail(
    {
      errors: errorSignatures(log),
      edits,
      outOfScope: edits.filter((path) => !scope.matches(path)),
      bytes,
      spentTokens: call.number('spent-tokens'),
    },
    {
      repeats: call.number('max-repeat', 1) ?? 2,
      edits: CHURN_EDITS,
      outOfScope: 1,
      maxBytes: call.number('max-bytes'),
      budget: call.number('budget'),
    },
  );
  if (signals.length > 0) {
    const recommendation = 'Stop this attempt, and start a fresh session with what it ruled out.';
    return verdict(false, `flail:\n${bullets(signals.map(describeSignal))}\n${recommendation}`, {
      verdict: 'flail',
      signals,
      bytes,
      recommendation,
    });
  }
  if (call.has('record'))
    append(ws, [
      typed('flail-check', call.required('ticket'), {
        verdict: 'clean',
        logFile,
        logHash: hashesOf(ws, [logFile])[logFile],
      }),
    ]);
  return verdict(true, 'clean', { verdict: 'clean', signals, bytes });
}

export const verbs: Verbs = {
  handoff: {
    summary: 'write, resume, bypass, repair or unlock a session’s deny',
    usage:
      'write|resume|bypass|repair|unlock --session <id> [--ticket <id>] [--host <name>] [--content-hash <hash>] [--deny-session <id>] [--unbound-reason <text>] [--pid <pid>] [--started-at <time>] [--nonce <hex>] [--dir <path>] [--write]',
    run: handoff,
  },
  'build-gate': {
    summary: 'deny a high-risk build in a degraded session',
    usage: '[<id>] [--depth <calls>] [--session-bytes <n>] [--transcript <file>] [--reason <text>] [--tickets <store>]',
    run: buildGate,
  },
  'flail-detector': {
    summary: 'look for repeated errors and churn in a log',
    usage:
      '<log> [--scope <glob>]... [--max-repeat <n>] [--max-bytes <n>] [--spent-tokens <n>] [--budget <n>] [--record] [--ticket <id>]',
    run: flailDetector,
  },
};
