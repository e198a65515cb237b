// The verbs for the ledger.

import {
  AdlcError,
  addSecret,
  bullets,
  joinLines,
  MIN_SECRET_CHARS,
  oneLine,
  parseJson,
  plural,
  requirePerson,
  requireText,
  splitLines,
  undecided,
} from '../../src/repo/index.ts';
import {
  append,
  chainsOf,
  grantsAuthority,
  hashesOf,
  kindOf,
  planRedaction,
  readLedger,
  redact,
  STEP,
  verifyLedger,
} from '../../src/ticket/index.ts';
import {
  type Call,
  DIR,
  flag,
  oneOf,
  type Reply,
  replyOf,
  required,
  TICKET,
  type Verbs,
  verdict,
  word,
} from './verb.ts';

function record(call: Call): Reply {
  const { ws } = call;
  const gate = call.word(1, 'the gate to record').trim();
  if (gate === '' || gate === STEP || gate === 'manifest-cutover')
    throw new AdlcError(`"${gate}" cannot be recorded as a note.`);
  if (grantsAuthority({ gate })) requirePerson(ws, `record ${gate}`);
  const paths = (call.text('files') ?? '')
    .split(',')
    .flatMap((path) => path.trim() || [])
    .map((path) => call.portablePath(path));
  const data = call.has('data') ? parseJson(call.required('data'), '--data') : undefined;
  const [entry] = append(ws, [{ gate, ticket: call.text('ticket'), data, files: hashesOf(ws, paths) }]);
  return verdict(true, `Recorded ${gate} as entry ${entry?.seq}.`, entry);
}

function show(call: Call): Reply {
  const chains = chainsOf(readLedger(call.ws));
  const entries = chains
    .flatMap((chain) => chain.entries.map((entry) => ({ ...entry, segment: chain.name })))
    .filter(({ ticket }) => !call.has('ticket') || ticket === call.text('ticket'));
  const skipped = chains.flatMap((chain) => chain.malformed.map((line) => ({ segment: chain.name, line })));
  const lines = entries.map((entry) => oneLine(`${entry.ts} ${entry.ticket ?? '-'} ${kindOf(entry)}`));
  const faults = skipped.map(({ segment, line }) => `${segment} line ${line} is malformed`);
  return verdict(true, joinLines(...lines, ...faults) || 'The ledger is empty.', { entries, skipped });
}

/** A secret on the command line would stay in the shell's history, so values come from a file. */
function addSecretsFrom(path: string): void {
  for (const [index, line] of splitLines(requireText(path)).entries()) {
    const value = line.trim();
    if (value !== '' && value.length < MIN_SECRET_CHARS)
      throw new AdlcError(`Line ${index + 1} of ${path} is too short: a value needs ${MIN_SECRET_CHARS} characters.`);
    addSecret(value, 'given');
  }
}

async function redactRecord(call: Call): Promise<Reply> {
  const { ws, host } = call;
  requirePerson(ws, 'redact the record');
  const values = call.optionalPath('values');
  if (values) addSecretsFrom(values);
  const found = planRedaction(ws).flatMap(({ path, hasSecret }) => (hasSecret ? path : []));
  if (found.length === 0) {
    const hint = values ? '' : ' For one of no known shape, put it in a file and name that with --values.';
    return verdict(true, `No secret was found in the record.${hint}`, { ok: true, files: [] });
  }
  const question = `Take the secrets out of ${plural(found.length, 'file')}?`;
  if (!(await host.person?.confirm(question, bullets(found, found.length))))
    return replyOf(undecided(host, 'Not redacted', 'redact'));
  const files = redact(ws).map(({ path }) => path);
  const text = joinLines(
    `Rewrote ${plural(files.length, 'file')}, and recorded that in the ledger. Commit .adlc/.`,
    bullets(files, files.length),
    'If any of them was committed, git’s history still has the old value. Revoke it.',
  );
  return verdict(true, text, { ok: true, files });
}

export const verbs: Verbs = {
  redact: {
    summary: 'take secrets out of the record; --values names a file of further ones, one on each line',
    takes: [flag('values', 'file'), flag('yes')],
    run: redactRecord,
  },
  'gate-manifest': {
    summary: 'append a note to the ledger, verify its chains, or list it',
    takes: [
      required(oneOf('record', 'verify', 'show')),
      word('gate'),
      TICKET,
      flag('data', 'json'),
      flag('files', 'a,b'),
      flag('allow-legacy-unsigned'),
      DIR,
    ],
    run: (call) =>
      call.dispatch({
        record: () => record(call),
        show: () => show(call),
        verify: () => {
          const result = verifyLedger(call.ws, call.has('allow-legacy-unsigned'));
          return verdict(result.valid, result.message, result);
        },
      }),
  },
};
