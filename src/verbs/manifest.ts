import { AdlcError } from '../base/errors.ts';
import { parseJson } from '../base/json.ts';
import { joinLines, oneLine } from '../base/text.ts';
import { append, hashesOf } from '../ledger/append.ts';
import { grantsAuthority, kindOf, STEP } from '../ledger/entry.ts';
import { chainsOf, readLedger } from '../ledger/ledger.ts';
import { verifyLedger } from '../ledger/verify.ts';
import { requirePerson } from '../workspace/authority.ts';
import { DIR, flag, oneOf, required, TICKET, word } from './parameters.ts';
import { type Call, type Reply, type Verbs, verdict } from './verb.ts';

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

export const verbs: Verbs = {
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
