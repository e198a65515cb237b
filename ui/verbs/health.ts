// The verbs for session health.

import {
  CHURN_EDITS,
  degradedBuildRefusal,
  describeSignal,
  detectFlail,
  editedPaths,
  errorSignatures,
  grantBypass,
  type HandoffOperation,
  recordBypass,
  repairHandoff,
  requireSessionId,
  resumeHandoff,
  unlockHandoff,
  writeHandoff,
} from '../../src/guard/index.ts';
import { bullets, Globs, type JsonObject, MIB, portable, requirePerson, requireText } from '../../src/repo/index.ts';
import { append, hashesOf, riskOf, typed } from '../../src/ticket/index.ts';
import {
  type Call,
  DIR,
  flag,
  namedTicket,
  oneOf,
  REASON,
  type Reply,
  repeatable,
  required,
  STORE,
  TICKET,
  type Verbs,
  verdict,
  word,
} from './verb.ts';

const DEPTH_THRESHOLD = 40;
const BYTES_THRESHOLD = 8 * MIB;

function handoff(call: Call): Reply | Promise<Reply> {
  requirePerson(call.ws, 'use the handoff verbs');
  const perform = (action: (operation: HandoffOperation) => JsonObject) => (): Reply => {
    const [command, write] = [call.words[0], call.has('write')];
    const session = requireSessionId(call.text('session'), '--session');
    const result = action({ ws: call.ws, session, write });
    const outcome = write ? `is done for ${session}.` : `would succeed for ${session}. Add --write to do it.`;
    return verdict(true, `handoff ${command} ${outcome}`, { tool: 'handoff', command, dryRun: !write, ...result });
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
  let overridden = false;
  const override = (reason: string): void => {
    requirePerson(ws, 'override the build gate');
    recordBypass(ws, ticket, { depth, sessionBytes, reason: call.text('reason') ?? reason });
    overridden = true;
  };
  const refusal = degraded ? degradedBuildRefusal(ws, ticket, override) : undefined;
  const noRisk = degraded ? 'The ticket is not high-risk.' : 'The session is not degraded.';
  const reason = refusal
    ? `${refusal} Go on in a fresh session.`
    : overridden
      ? 'The override is on the record.'
      : noRisk;
  const decision = refusal ? 'deny' : 'allow';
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
  return verdict(decision === 'allow', `${decision}: ${reason}`, json);
}

function flailDetector(call: Call): Reply {
  const { ws } = call;
  const logFile = call.portablePath(call.word(0, 'the log file'));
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
    const text = `flail:\n${bullets(signals.map(describeSignal))}\n${recommendation}`;
    return verdict(false, text, { verdict: 'flail', signals, bytes, recommendation });
  }
  if (call.has('record')) {
    const logHash = hashesOf(ws, [logFile])[logFile];
    append(ws, [typed('flail-check', call.required('ticket'), { verdict: 'clean', logFile, logHash })]);
  }
  return verdict(true, 'clean', { verdict: 'clean', signals, bytes });
}

export const verbs: Verbs = {
  handoff: {
    summary: 'write, resume, bypass, repair or unlock a session’s deny',
    takes: [
      required(oneOf('write', 'resume', 'bypass', 'repair', 'unlock')),
      required(flag('session', 'id')),
      TICKET,
      flag('host', 'name'),
      flag('content-hash', 'hash'),
      flag('deny-session', 'id'),
      flag('unbound-reason', 'text'),
      flag('pid', 'pid'),
      flag('started-at', 'time'),
      flag('nonce', 'hex'),
      DIR,
      flag('write'),
    ],
    run: handoff,
  },
  'build-gate': {
    summary: 'deny a high-risk build in a degraded session',
    takes: [word('id'), flag('depth', 'calls'), flag('session-bytes', 'n'), flag('transcript', 'file'), REASON, STORE],
    run: buildGate,
  },
  'flail-detector': {
    summary: 'look for repeated errors and churn in a log',
    takes: [
      required(word('log')),
      repeatable(flag('scope', 'glob')),
      flag('max-repeat', 'n'),
      flag('max-bytes', 'n'),
      flag('spent-tokens', 'n'),
      flag('budget', 'n'),
      flag('record'),
      TICKET,
    ],
    run: flailDetector,
  },
};
