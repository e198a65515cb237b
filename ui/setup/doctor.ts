import { spawnSync } from 'node:child_process';
import { accessSync, constants } from 'node:fs';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { hasOpenDeny, readDenyStore } from '../../src/guard/health/denies.ts';
import { sandboxProblem } from '../../src/guard/sandbox.ts';
import { isInstalled } from '../../src/repo/base-programs.ts';
import { attempt, catching, isBadInput } from '../../src/repo/errors.ts';
import { lstat, readJson } from '../../src/repo/files.ts';
import { askGit, commitOf } from '../../src/repo/git.ts';
import { at } from '../../src/repo/git-repo.ts';
import { isRecord, isText, type JsonObject } from '../../src/repo/json.ts';
import { CONFIG } from '../../src/repo/layout.ts';
import { isOlder, OLDEST_NODE, OLDEST_PI } from '../../src/repo/package.ts';
import { loadSettings, settingsOrDefaults } from '../../src/repo/settings.ts';
import { plural } from '../../src/repo/text.ts';
import type { Workspace } from '../../src/repo/workspace.ts';
import { checksOf, describeChecks } from '../../src/tests/project/checks.ts';
import { testCommandOf } from '../../src/tests/project/test-command.ts';
import { verifyLedger } from '../../src/ticket/ledger-verify.ts';
import { loadTicketState, STALE_PIN } from '../../src/ticket/state.ts';
import { hasStore, loadWholeStore } from '../../src/ticket/store.ts';

export interface Diagnosis {
  readonly level: 'ok' | 'warning' | 'error';
  readonly detail: string;
  readonly fix?: string;
}

export const HEADLESS_WARNING =
  'Run headless (-p, json, rpc), pi skips the packages of a project that it does not trust, and then no gate holds.';
const OLDEST_GIT = '2.30.0';

export const ok = (detail: string): Diagnosis => ({ level: 'ok', detail });
export const warning = (detail: string, fix: string): Diagnosis => ({ level: 'warning', detail, fix });
export const error = (detail: string, fix: string): Diagnosis => ({ level: 'error', detail, fix });

function program(name: string, oldest: string, fix: string): Diagnosis {
  const run = spawnSync(name, ['--version'], {
    encoding: 'utf8',
    timeout: 20_000,
    shell: process.platform === 'win32',
  });
  const version = run.status === 0 ? /\d+\.\d+\.\d+/.exec(run.stdout + run.stderr)?.[0] : undefined;
  if (!version) return error(`${name} is not on PATH, or does not start`, fix);
  return isOlder(version, oldest) ? error(`${version} is older than ${oldest}`, fix) : ok(version);
}

/** A package or an extension that pi's settings load. */
interface Registration {
  readonly source: string;
  /** The name in its package.json, where that can be read. */
  readonly name: unknown;
}

function registeredIn(folder: string): Registration[] {
  const read = (...path: string[]): JsonObject => {
    const value = catching(isBadInput, () => readJson(resolve(folder, ...path)));
    return isRecord(value) ? value : {};
  };
  const { packages, extensions } = read('settings.json');
  const sources = [packages, extensions].flat().map((item) => (isRecord(item) ? item.source : item));
  return sources.filter(isText).map((source) => ({ source, name: read(source, 'package.json').name }));
}

const registrations = (ws: Workspace): Record<'project' | 'user', Registration[]> => ({
  project: registeredIn(at(ws, '.pi')),
  user: registeredIn(ws.env.PI_CODING_AGENT_DIR || join(homedir(), '.pi', 'agent')),
});

const isOriginal = ({ source, name }: Registration): boolean => /@adlc\/|plugins\/adlc-pi/.test(`${source} ${name}`);
const isThis = (entry: Registration): boolean =>
  !isOriginal(entry) && (entry.name === 'adlc-pi' || entry.source.includes('adlc-pi'));

function testCommand(ws: Workspace): Diagnosis {
  const command = testCommandOf(ws);
  const fix = `Set "pi": {"test": "…"} in ${CONFIG}.`;
  if (!command) return warning('none was found', fix);
  const first = /^(?:\w+=\S*\s+)*([^\s;&|<>]*)/.exec(command)?.[1] ?? '';
  const isForShellToExpand = /[$~"'`\\(){}*!]/.test(first);
  const isFound =
    isForShellToExpand || /^(cd|true|exit|set|export)?$/.test(first) || isInstalled(first, ws.root, ws.env.PATH);
  return isFound ? ok(command) : error(`\`${command}\`, but ${first} is not on PATH`, `Install ${first}. ${fix}`);
}

function writable(folder: string, detail: string): Diagnosis {
  const problem = attempt(() => accessSync(folder, constants.W_OK)).error;
  return problem ? error(problem, `Give this user write access to ${folder}.`) : ok(detail);
}

const CHECKS: Readonly<Record<string, (ws: Workspace) => Diagnosis>> = {
  Node: () =>
    isOlder(process.version, OLDEST_NODE)
      ? error(process.version, `Install Node ${OLDEST_NODE} or later.`)
      : ok(process.version),
  pi: () => program('pi', OLDEST_PI, 'npm install -g @earendil-works/pi-coding-agent'),
  git: () => program('git', OLDEST_GIT, `Install git ${OLDEST_GIT} or later.`),
  repository: (ws) => (ws.gitDir ? ok(ws.root) : error(`${ws.root} is not in a git repository`, 'git init')),
  bash: () => program('bash', '3.0.0', 'Install bash.'),
  write: (ws) => writable(ws.root, 'the work tree takes new files'),
  branch: (ws) =>
    commitOf(ws, 'HEAD')
      ? writable(
          resolve(ws.root, askGit(ws.root, ['rev-parse', '--git-path', 'refs']) ?? '.git/refs'),
          'a branch can be made',
        )
      : warning('there is no commit to branch from', 'Make a first commit.'),
  extension: (ws) => {
    const { project, user } = registrations(ws);
    if (user.some(isThis)) return ok('registered for every project');
    if (project.some(isThis))
      return warning(
        `registered for this project only. ${HEADLESS_WARNING}`,
        'Trust the project in pi, pass --approve, or run adlc-pi install --global.',
      );
    return warning(
      `not registered with pi. ${HEADLESS_WARNING}`,
      'adlc-pi install --global, or start pi with -e <this package>.',
    );
  },
  clash: (ws) => {
    const original = Object.values(registrations(ws)).flat().find(isOriginal);
    if (!original) return ok('the original plugin is not registered');
    return error(
      `pi also loads the original plugin (${original.source}), whose tools have the same names`,
      `pi remove ${original.source} (add --local if the project lists it)`,
    );
  },
  settings: (ws) => loadSettings(ws) && ok(lstat(at(ws, CONFIG)) ? CONFIG : 'the defaults'),
  'ticket store': (ws) =>
    hasStore(ws)
      ? ok(`${plural(loadWholeStore(ws).tickets.length, 'ticket')} in ${loadWholeStore(ws).path}`)
      : warning('there is none', 'adlc-pi init'),
  'active ticket': (ws) => {
    const { snapshot, ticket, stalePin } = loadTicketState(ws);
    if (snapshot.context.cause !== null)
      return error(snapshot.context.cause, 'Mend that, or run /adlc-ticket off in pi.');
    return stalePin ? warning(`${ticket?.id}, with a stale pin`, STALE_PIN) : ok(ticket?.id ?? 'none');
  },
  ledger: (ws) => {
    const { valid, message } = verifyLedger(ws, true);
    return valid
      ? ok(message)
      : error(message, 'Restore the file from git, or set the ADLC_MANIFEST_KEY that signed it.');
  },
  handoffs: (ws) =>
    hasOpenDeny(readDenyStore(ws))
      ? warning('a deny is open, so pi sessions here can only read', '/adlc-handoff in pi')
      : ok('no deny is open'),
  'test command': testCommand,
  checks: (ws) => ok(describeChecks(checksOf(ws))),
  sandbox: (ws) => {
    const problem = sandboxProblem();
    if (!settingsOrDefaults(ws).sandbox)
      return ok(`off${problem ? `, and ${problem}` : '; "sandbox": true would work here'}`);
    const fix = `Install bubblewrap and allow user namespaces, or set "sandbox": false in ${CONFIG}.`;
    return problem ? error(`on, but ${problem}`, fix) : ok('on');
  },
};

/** Runs every check, or only those named. */
export const diagnose = (ws: Workspace, only?: readonly string[]): (Diagnosis & { name: string })[] =>
  Object.entries(CHECKS)
    .filter(([name]) => only?.includes(name) ?? true)
    .map(([name, check]) => {
      const { value, error: problem } = attempt(() => check(ws));
      return { name, ...(value ?? error(problem ?? '', 'Correct the file named here, or restore it from git.')) };
    });
