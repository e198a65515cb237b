import { spawnSync } from 'cross-spawn';
import {
  AdlcError,
  joinLines,
  oneLine,
  packagePath,
  programCommand,
  requirePerson,
  WORK_WORKFLOW,
  WORKFLOW,
} from '../../src/repo/index.ts';
import { checkoutHealth, liveSessions, loadTicketState } from '../../src/ticket/index.ts';
import { DIAGRAMS, type Diagram, mermaidOf, stateTable } from '../diagrams.ts';
import { afterTrial, diagnose, HEADLESS_WARNING, tryTests } from '../setup/doctor.ts';
import { diagnoseForge } from '../setup/forge-check.ts';
import { addCopilotReview, initAndTry } from '../setup/init.ts';
import { sourceOfThisCopy, workflowFor, workWorkflowFor } from '../setup/workflows.ts';
import { type Call, flag, oneOf, type Reply, TICKET, type Verbs, verdict } from './verb.ts';

async function initVerb(call: Call): Promise<Reply> {
  requirePerson(call.ws, 'set a repository up');
  const wantsGuard = call.has('ci') || (call.has('source') && !call.has('ci-work'));
  const wantsWorkflow = wantsGuard || call.has('ci-work');
  const source = wantsWorkflow
    ? (call.text('source') ??
      sourceOfThisCopy() ??
      (await call.host.person?.write('Where can CI install adlc-pi from?')))
    : undefined;
  if (wantsWorkflow && !source)
    throw new AdlcError('This copy cannot tell where it came from. Pass --source git+https://…#<commit>.');
  const workflow = source && wantsGuard && workflowFor(source);
  const workWorkflow = source && call.has('ci-work') && workWorkflowFor(source);
  const scaffold = await initAndTry(call.host);
  if (workflow) scaffold.add(WORKFLOW, workflow);
  if (workWorkflow) scaffold.add(WORK_WORKFLOW, workWorkflow);
  if (call.has('copilot')) addCopilotReview(scaffold);
  const { created, updated, unchanged, warnings } = scaffold;
  return verdict(true, scaffold.describe(), { ok: true, root: '.', created, updated, unchanged, warnings });
}

function install(call: Call): Reply {
  const isGlobal = call.has('global');
  requirePerson(call.ws, 'install a pi package');
  // pi reads a project's settings from the folder that it is started in, and --approve lets it write them there.
  const run = spawnSync('pi', ['install', packagePath(), ...(isGlobal ? [] : ['--local', '--approve'])], {
    cwd: call.ws.root,
    encoding: 'utf8',
  });
  if (run.error) throw new AdlcError('pi is not on PATH. Install it: npm install -g @earendil-works/pi-coding-agent');
  if (run.status !== 0) throw new AdlcError(`pi install failed: ${oneLine(run.stderr + run.stdout, 600)}`);
  const text = joinLines(
    `adlc-pi is registered with pi ${isGlobal ? 'for every project' : `for ${call.ws.root}`}. Start pi and run /adlc-init.`,
    `The live viewer: ${programCommand()} status`,
    !isGlobal && HEADLESS_WARNING,
  );
  return verdict(true, text, { ok: true, scope: isGlobal ? 'global' : 'project', source: packagePath() });
}

async function doctor(call: Call): Promise<Reply> {
  const trial = call.has('tests') ? await tryTests(call.ws, call.host.signal) : undefined;
  const forge = await diagnoseForge(call.ws, call.text('label'));
  const checks = [...diagnose(call.ws), ...forge, ...(trial?.checks ?? [])].map((check) =>
    afterTrial(check, trial?.tests),
  );
  const marks = { ok: '✓', warning: '!', error: '✗' };
  const lines = checks.map(({ name, level, detail, fix }) =>
    joinLines(`${marks[level]} ${name.padEnd(14)}${detail}`, fix && `${' '.repeat(16)}Fix: ${fix}`),
  );
  const ok = checks.every(({ level }) => level !== 'error');
  const hint = !trial && 'No test was run. `adlc-pi doctor --tests` runs them, and says whether each result is read.';
  return verdict(ok, joinLines(...lines, hint), { ok, checks, tests: trial?.tests });
}

function graph(call: Call): Reply {
  const { ws } = call;
  const [wanted] = call.words;
  const known = [...DIAGRAMS, 'table'];
  if (wanted !== undefined && !known.includes(wanted)) throw new AdlcError(`Name one of: ${known.join(', ')}.`);
  const { value } = checkoutHealth(ws, liveSessions(ws), loadTicketState(ws, call.ticket()).snapshot);
  const current: Partial<Record<Diagram, string>> = {
    lifecycle: value.ticket,
    waiting: value.waiting,
    health: value.health,
  };
  const parts = Object.fromEntries([
    ...DIAGRAMS.map((name) => [name, mermaidOf(name, current[name])]),
    ['table', stateTable(value.ticket)],
  ]);
  const all = [...DIAGRAMS.map((name) => `\`\`\`mermaid\n${parts[name]}\n\`\`\``), parts.table].join('\n\n');
  return verdict(true, wanted ? parts[wanted] : all, { current: value, ...parts });
}

export const verbs: Verbs = {
  init: {
    summary: 'scaffold .adlc/ and find the test command and the formatter',
    takes: [flag('ci'), flag('ci-work'), flag('source', 'url'), flag('copilot')],
    run: initVerb,
  },
  install: {
    summary: 'register this package with pi, for the project or for the user',
    takes: [flag('global')],
    run: install,
  },
  doctor: {
    summary: 'check the set-up, and name each fix',
    takes: [flag('tests'), flag('label', 'name')],
    run: doctor,
  },
  graph: {
    summary: 'print the machines as Mermaid, with the current state marked',
    takes: [oneOf(...DIAGRAMS, 'table'), TICKET],
    run: graph,
  },
};
