import { judgeScript, Policy, readScript } from '../../src/guard/index.ts';
import {
  IgnoreRules,
  joinLines,
  listDisplaced,
  listFirst,
  oneLine,
  recover,
  requirePerson,
} from '../../src/repo/index.ts';
import { restoreFrozenRails } from '../../src/tests/index.ts';
import { loadTicketState } from '../../src/ticket/index.ts';
import { type Call, flag, type Reply, replyOf, required, type Verbs, verdict, word } from './verb.ts';

function explain(call: Call): Reply {
  const { ws } = call;
  const command = call.word(0, 'the command, in quotes');
  const state = loadTicketState(ws);
  const { cause } = state.snapshot.context;
  const policy = new Policy(ws, state, new IgnoreRules(ws));
  const refusal =
    cause === null
      ? judgeScript(policy, readScript(command, call.cwd))
      : { rule: 'broken-ticket', path: null, text: cause };
  if (refusal) {
    const { rule, path, text: reason } = refusal;
    return verdict(false, `blocked by the rule ${rule}: ${reason}`, { verdict: 'block', rule, path, reason });
  }
  const reason = policy.active
    ? 'no rule is sure of a forbidden write, so it runs and its effects are checked after it'
    : 'no ticket is active';
  return verdict(true, `allowed: ${reason}.`, { verdict: 'allow', rule: null, path: null, reason });
}

async function recoverVerb(call: Call): Promise<Reply> {
  const { ws } = call;
  const path = call.words[0] === undefined ? undefined : call.portablePath(call.words[0]);
  if (call.has('frozen')) return replyOf(await restoreFrozenRails(ws, path));
  if (path === undefined && !call.has('id')) {
    const displaced = listDisplaced(ws);
    const lines = displaced.map(({ ts, id, bytes, path: where }) =>
      oneLine(`${ts} ${id} ${where} (${bytes} bytes)`, 400),
    );
    const hint = '`adlc-pi recover <path>` brings back the newest copy; --id names another.';
    const text = lines.length === 0 ? 'Nothing has been displaced.' : joinLines(...lines, hint);
    return verdict(true, text, { displaced });
  }
  requirePerson(ws, 'recover a file');
  const recovered = recover(ws, { path, id: call.text('id') });
  const paths = listFirst(recovered.map((item) => item.path));
  return verdict(true, `Brought back ${paths}. What was there is kept in turn.`, { recovered });
}

export const verbs: Verbs = {
  explain: {
    summary: 'say whether a shell command would be blocked, and by which rule',
    takes: [required(word('command'))],
    run: explain,
  },
  recover: {
    summary: 'list or bring back what a call or a restore replaced; --frozen restores frozen rails',
    takes: [word('path'), flag('id', 'copy'), flag('frozen')],
    run: recoverVerb,
  },
};
