// The person's steps, for a terminal or a script.

import {
  type Accepted,
  accept,
  acceptAndMerge,
  acceptOnEvidence,
  answerInWords,
  answerProposal,
  approveSpec,
  dismiss,
  finishCommit,
  next,
  openPullRequest,
  parsePhase,
  parseRoute,
  pendingQuestion,
  reopen,
  rollback,
  SHAPE,
  triage,
} from '../../src/flow/index.ts';
import { AdlcError, agreeing, type Host, joinBlocks, messageOf, openWorkspace } from '../../src/repo/index.ts';
import { requireTicket } from '../../src/ticket/index.ts';
import { AGREEING, terminalHost } from '../terminal.ts';
import {
  type Call,
  DIR,
  flag,
  oneOf,
  REASON,
  type Reply,
  replyOf,
  required,
  TICKET,
  type Verbs,
  verdict,
  word,
} from './verb.ts';

const STEP_FLAGS = [TICKET, flag('yes')];

/** `--ticket` has led the call to the ticket's worktree, and the merge goes where the person stands. */
async function mergeVerb(call: Call): Promise<Reply> {
  const other = ['reject', 'commit', 'packet', 'before', 'after', 'revision', 'dir'].find((name) => call.has(name));
  if (other) throw new AdlcError(`--merge does not go with --${other}.`);
  const id = call.ticket();
  if (id === undefined) throw new AdlcError('Name the ticket to merge with --ticket.');
  const host = terminalHost(openWorkspace(call.cwd), call.has('yes'));
  return replyOf(
    await acceptAndMerge(host, id, {
      message: call.text('message'),
      waives: call.has('waive'),
      filesFollowUps: call.has('follow-ups'),
    }),
  );
}

async function acceptVerb(call: Call): Promise<Reply> {
  if (call.has('merge')) return mergeVerb(call);
  if (call.has('waive')) throw new AdlcError('--waive goes only with --merge.');
  const host = call.has('packet') ? { ...call.host, person: AGREEING } : call.host;
  const [packet, before, after] = ['packet', 'before', 'after'].map((name) => call.optionalPath(name));
  const options = {
    ticket: call.ticket(),
    packet,
    before,
    after,
    rejection: call.text('reject'),
    filesFollowUps: call.has('follow-ups'),
    commits: call.has('commit') || call.has('message'),
    message: call.text('message'),
  };
  const failure = (text: string, code: 1 | 2 = 1): Reply => ({ code, text, json: { ok: false, errors: [text] } });
  const replyFor = ({ ok, text, record, isUncommitted }: Accepted): Reply => {
    const { type: _type, gate: _gate, ...fields } = record ?? { gate: '' };
    return ok ? { code: 0, text, json: { ok, ...fields } } : failure(text, isUncommitted ? 2 : 1);
  };
  try {
    const finished = !call.has('reject') && (await finishCommit(host, options));
    if (finished) return replyFor(finished);
    const { snapshot } = requireTicket(call.ws, options.ticket);
    // A ticket that no one routed can be taken through the toolkit's verbs alone, without the machine.
    const isUnrouted =
      [null, 'adopted'].includes(snapshot.context.route) &&
      !snapshot.hasTag('boundToRevision') &&
      !snapshot.hasTag('personsTurn');
    return replyFor(
      isUnrouted && !call.has('reject')
        ? await acceptOnEvidence(host, options, call.text('revision'))
        : await accept(host, options),
    );
  } catch (error) {
    return failure(messageOf(error));
  }
}

/** `--by` is for a reply on the forge. */
async function answerVerb(call: Call): Promise<Reply> {
  const host = { ...call.host, person: agreeing(call.has('by') ? 'forge' : 'command', call.text('by')) };
  if (call.words.length === 0) {
    const question = await pendingQuestion(host, requireTicket(call.ws, call.ticket()));
    return verdict(
      question !== undefined,
      question ? joinBlocks(question.title, question.body) : 'No question waits.',
      question ?? null,
    );
  }
  const given = { comment: call.text('comment')?.trim(), step: call.text('step') };
  const take = (word: 'yes' | 'no' | 'text') => async (): Promise<Reply> =>
    replyOf(await answerInWords(host, call.ticket(), { word, ...given }));
  return call.dispatch({ yes: take('yes'), no: take('no'), text: take('text') });
}

/** With --yes the first option would be taken unseen, so the choice has to be named. */
function chosen(call: Call, what: string): string | undefined {
  if (call.has('yes') && call.words[0] === undefined) throw new AdlcError(`With --yes, name ${what}.`);
  return call.words[0];
}

export const verbs: Verbs = {
  next: {
    summary: 'take the next step: run the gate, waive, decide or resume',
    takes: STEP_FLAGS,
    run: async (call) => replyOf(await next(call.host, call.ticket())),
  },
  triage: {
    summary: 'confirm a route: trivial, bounded, substantial or architectural; or leave it to the model: shape',
    takes: [word('route'), flag('keep-own'), flag('planned'), ...STEP_FLAGS],
    run: async (call) => {
      const [word] = call.words;
      const route = word === undefined || word === SHAPE ? word : parseRoute(word);
      // `work` starts a ticket with --planned, on the route that its plan showed.
      const host: Host = call.has('planned') ? { ...call.host, person: agreeing('plan') } : call.host;
      return replyOf(await triage(host, route, call.ticket(), call.has('keep-own')));
    },
  },
  'approve-spec': {
    summary: 'approve and freeze the spec',
    takes: [word('path'), ...STEP_FLAGS],
    run: async (call) =>
      replyOf(await approveSpec(call.host, call.words[0] && call.path(call.words[0]), call.ticket())),
  },
  accept: {
    summary: 'accept the reviewed result, or reject it',
    takes: [
      flag('packet', 'file'),
      flag('before', 'file'),
      flag('after', 'file'),
      flag('reject', 'comment'),
      flag('commit'),
      flag('message', 'text'),
      flag('merge'),
      flag('follow-ups'),
      flag('waive'),
      flag('revision', 'revision'),
      DIR,
      ...STEP_FLAGS,
    ],
    run: acceptVerb,
  },
  pr: {
    summary: 'push the ticket’s branch, and open or update its pull request',
    takes: STEP_FLAGS,
    run: async (call) => replyOf(await openPullRequest(call.host, call.ticket())),
  },
  answer: {
    summary: 'print the question that waits, or answer it in words',
    takes: [oneOf('yes', 'no', 'text'), flag('comment', 'text'), flag('step', 'id'), flag('by', 'account'), TICKET],
    run: answerVerb,
  },
  proposal: {
    summary: 'answer the exception that the model has proposed',
    takes: [flag('reject', 'comment'), ...STEP_FLAGS],
    run: async (call) => {
      if (call.has('yes') && call.has('reject')) throw new AdlcError('Give --yes or --reject, not both.');
      return replyOf(await answerProposal(call.host, { ticket: call.ticket(), rejection: call.text('reject') }));
    },
  },
  dismiss: {
    summary: 'set a review finding aside',
    takes: [word('finding'), REASON, ...STEP_FLAGS],
    run: async (call) => {
      const finding = chosen(call, 'the finding');
      return replyOf(await dismiss(call.host, { finding, reason: call.text('reason'), ticket: call.ticket() }));
    },
  },
  reopen: {
    summary: 'take a done ticket up again, for a comment or for your own later edits',
    takes: [required(TICKET), flag('comment', 'text'), flag('yes')],
    run: async (call) => {
      const ticket = call.ticket();
      if (ticket === undefined) throw new AdlcError('Name the ticket to reopen with --ticket.');
      // Someone who types their comment has decided.
      const isDecided = call.has('comment') && call.host.person?.via === 'terminal';
      return replyOf(await reopen(call.host, { ticket, comment: call.text('comment'), isDecided }));
    },
  },
  rollback: {
    summary: 'go back to an earlier phase',
    takes: [word('phase'), flag('files'), ...STEP_FLAGS],
    run: async (call) => {
      const named = chosen(call, 'the phase');
      const phase = named === undefined ? undefined : parsePhase(named);
      return replyOf(await rollback(call.host, { phase, files: call.has('files'), ticket: call.ticket() }));
    },
  },
};
