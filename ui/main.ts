// The adlc-pi program: find the verb, run it, print its reply.

import { realpathSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import {
  ADLC,
  AdlcError,
  didYouMean,
  GateRefusal,
  joinBlocks,
  joinLines,
  lstat,
  messageOf,
  openWorkspace,
  packageVersion,
  pretty,
  printable,
  type Workspace,
  workspaceAt,
} from '../src/repo/index.ts';
import { workspaceOfTicket } from '../src/ticket/index.ts';
import { terminalHost } from './terminal.ts';
import { findVerb, TOOLKIT, type VerbGroup } from './verbs/catalog.ts';
import { type Arguments, Call, parseArguments, type Reply, usageLines } from './verbs/verb.ts';

export const GROUPS: readonly VerbGroup[] = [
  { title: 'Seeing', names: ['status', 'report'], load: () => import('./verbs/status.ts') },
  {
    title: 'Your steps',
    names: ['next', 'triage', 'approve-spec', 'accept', 'pr', 'answer', 'proposal', 'dismiss', 'rollback', 'reopen'],
    load: () => import('./verbs/steps.ts'),
  },
  { title: 'Unattended', names: ['work'], load: () => import('./verbs/work.ts') },
  { title: 'The guard', names: ['explain', 'recover'], load: () => import('./verbs/guard.ts') },
  { title: 'Set-up', names: ['init', 'install', 'doctor', 'graph'], load: () => import('./verbs/setup.ts') },
  ...TOOLKIT,
];

/** What `help` lists without --all, in the order in which a ticket needs them. */
const DAILY = 'init doctor ticket work status next accept pr recover report verify reopen'.split(' ');
const NAMES = GROUPS.flatMap((group) => group.names);

async function listVerbs(title: string, names: readonly string[]): Promise<string> {
  const lines = names.map(async (name) => `  ${name.padEnd(18)}${(await findVerb(GROUPS, name))?.summary}`);
  return joinLines(title, ...(await Promise.all(lines)));
}

async function overview(showsAll: boolean): Promise<string> {
  const groups = showsAll ? GROUPS : [{ title: 'Daily use', names: DAILY.filter((name) => NAMES.includes(name)) }];
  return joinBlocks(
    'Usage: adlc-pi <verb> [--json] [--help]',
    ...(await Promise.all(groups.map(({ title, names }) => listVerbs(title, names)))),
    !showsAll && '`adlc-pi help --all` lists every verb.',
    'Exit codes: 0 passed, 1 could not run, 2 the gate failed.',
  );
}

function workspaceFor({ values }: Arguments, cwd: string): Workspace {
  const env =
    typeof values.tickets === 'string'
      ? { ...process.env, ADLC_TICKET_STORE: resolve(cwd, values.tickets), ADLC_TICKETS: undefined }
      : process.env;
  if (typeof values.dir !== 'string') {
    const ws = openWorkspace(cwd, env);
    return typeof values.ticket === 'string' ? workspaceOfTicket(ws, values.ticket.trim()) : ws;
  }
  const folder = resolve(cwd, values.dir);
  if (basename(folder) !== ADLC || !lstat(dirname(folder)))
    throw new AdlcError(`--dir must name the ${ADLC} folder of a repository.`);
  return workspaceAt(realpathSync.native(dirname(folder)), env);
}

async function replyTo([name, ...argv]: readonly string[]): Promise<Reply> {
  if (name === '--version' || name === '-v') return { code: 0, text: packageVersion() };
  if (name === undefined || ['help', '--help', '-h'].includes(name)) {
    const topic = argv.find((word) => !word.startsWith('-'));
    return topic ? replyTo([topic, '--help']) : { code: 0, text: await overview(argv.includes('--all')) };
  }
  const verb = await findVerb(GROUPS, name);
  if (!verb)
    throw new AdlcError(`There is no verb "${name}".${didYouMean(name, NAMES)} \`adlc-pi help --all\` lists them.`);
  if (argv.includes('--help') || argv.includes('-h')) {
    const forms = usageLines(verb).map((form) => `adlc-pi ${name} ${form} [--json]`);
    return { code: 0, text: `${forms.join('\n')}\n\n${verb.summary}` };
  }
  const args = parseArguments(verb, argv);
  const cwd = realpathSync.native(process.cwd());
  const reply = await verb.run(new Call(terminalHost(workspaceFor(args, cwd), args.values.yes === true), cwd, args));
  return args.values.json ? reply : { ...reply, json: undefined };
}

export async function main(argv: readonly string[]): Promise<void> {
  // A reader such as `head` may stop early.
  process.stdout.on('error', () => process.exit());
  const { code, text, json } = await replyTo(argv).catch((error): Reply => {
    const refusal = error instanceof GateRefusal;
    return {
      code: refusal ? 2 : 1,
      text: messageOf(error),
      json: refusal && argv.includes('--json') ? { ok: false, errors: [messageOf(error)] } : undefined,
    };
  });
  if (json !== undefined) process.stdout.write(pretty(json));
  else if (text !== '') (code === 1 ? process.stderr : process.stdout).write(`${printable(text).trimEnd()}\n`);
  process.exitCode = code;
}
