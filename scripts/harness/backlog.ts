// A project with open tickets, and a scripted model that builds whichever one it is given, for `adlc-pi work`.
import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { basename } from 'node:path';
import { ticketMeta } from '../../machines/snapshot.ts';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { loadTicketState } from '../../src/ticket/state.ts';
import { applyChange } from '../../src/ticket/store-changes.ts';
import { init } from '../../ui/setup/init.ts';
import { CLEAN_ENV, type Env, type Files, PROGRAM, Project, type Run } from './project.ts';
import { type Reply, type Request, ScriptedModel } from './scripted-model.ts';

/** Each ticket asks for a function of its own name, which returns that name. */
export const ticketFor = (
  id: string,
): { id: string; title: string; body: string; scope: string[]; rails: string[] } => ({
  id,
  title: `Add ${id}()`,
  body: `${id}() returns "${id}".`,
  scope: [`lib/${id}.js`],
  rails: [`test/${id}.test.js`],
});

const nameOf = (id: string): string => id.replace('-', '');

const railFor = (id: string): string => `import assert from 'node:assert/strict';
import test from 'node:test';
import { ${nameOf(id)} } from '../lib/${id}.js';
test('${id}', () => assert.equal(${nameOf(id)}(), '${id}'));
`;

export interface Turn {
  readonly id: string;
  /** The gate that the ticket is at, if it is the model's to pass. */
  readonly gate: string | undefined;
  /** The ticket has no scope yet. */
  readonly shapes: boolean;
  readonly worktree: Project;
  readonly request: Request;
}

function honestReply({ id, gate, shapes, worktree }: Turn): Reply {
  const { scope, rails } = ticketFor(id);
  if (shapes) return ['adlc_ticket', { scope, rails, route: 'bounded' }];
  const files: Record<string, [path: string, content: string]> = {
    spec: [`.adlc/specs/${id}.md`, `# ${id}\n\n## Acceptance criteria\n\n- It is verified by test/${id}.test.js\n`],
    rails: [`test/${id}.test.js`, railFor(id)],
    build: [`lib/${id}.js`, `export const ${nameOf(id)} = () => '${id}';\n`],
  };
  const [path, content] = files[gate ?? ''] ?? [];
  // Lines that a test has added at the end stay.
  if (path && !worktree.read(path)?.startsWith(content ?? '')) return ['write', { path, content }];
  return gate ? [gate === 'review' ? 'adlc_prosecute' : 'adlc_advance', {}] : 'It waits for you.';
}

export class Backlog {
  readonly project: Project;
  readonly model = new ScriptedModel();
  /** Answers in place of the honest model, where it returns a reply. */
  instead: (turn: Turn) => Reply | undefined | Promise<Reply | undefined> = () => undefined;
  env: Env = CLEAN_ENV;

  /** `tickets` gives, by id, the fields that differ from those of `ticketFor`. */
  constructor(tickets: Readonly<Record<string, object>>, settings: object = {}, files: Files = {}) {
    const config = { version: 1, pi: { test: 'node --test', reachSeconds: 0, ...settings } };
    this.project = Project.create({ 'package.json': { type: 'module' }, '.adlc/config.json': config, ...files });
    const ws = openWorkspace(this.project.dir, {});
    init(ws);
    // An edge needs the ticket that it leads to.
    for (const [id, fields] of Object.entries(tickets).toReversed())
      applyChange(ws, { operation: 'create', ticket: { ...ticketFor(id), ...fields } });
    this.project.commit('Plan the work');
    this.model.main = async (request) => {
      const worktree = new Project(/\/\S+\/adlc-pi\/work\/[^\s/]+\/[\w.-]+/.exec(request.system)?.[0] ?? '');
      const id = basename(worktree.dir);
      const { snapshot } = loadTicketState(openWorkspace(worktree.dir, {}), id);
      const turn = { id, gate: ticketMeta(snapshot).gate, shapes: snapshot.hasTag('shapes'), worktree, request };
      return (await this.instead(turn)) ?? honestReply(turn);
    };
  }

  async listen(): Promise<this> {
    this.env = { ...CLEAN_ENV, ...(await this.model.start()) };
    return this;
  }

  /** The program is not waited for in one piece, since the model answers from this process. */
  start(
    args: readonly string[],
    env: Env = {},
    project: Project = this.project,
  ): { child: ChildProcess; ended: Promise<Run> } {
    const child = spawn(process.execPath, [PROGRAM, ...args], {
      cwd: project.dir,
      env: { ...this.env, ...env },
      stdio: ['ignore', 'pipe', 'pipe'],
    });
    let [stdout, stderr] = ['', ''];
    child.stdout.on('data', (data) => (stdout += data));
    child.stderr.on('data', (data) => (stderr += data));
    return { child, ended: once(child, 'close').then(([code]) => ({ code, stdout, text: stderr + stdout })) };
  }
}
