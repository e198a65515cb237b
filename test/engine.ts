// The engine in this process, on a real repository: no pi, and no program to start.
import { expect } from 'vitest';
import { Project } from '../scripts/harness/project.ts';
import { advance } from '../src/flow/advance.ts';
import { triage } from '../src/flow/decisions/triage.ts';
import { next } from '../src/flow/next.ts';
import { openWorkspace } from '../src/repo/workspace.ts';
import { statusOf } from '../src/ticket/status.ts';
import { applyChange } from '../src/ticket/store-changes.ts';
import { init } from '../ui/setup/init.ts';

const NO_TOKENS = { inputTokens: 0, outputTokens: 0, cachedTokens: 0 };

/** A ticket T1 in a project that `init` has set up, with a person who agrees and scripted children that find nothing. */
export class Engine {
  /** What the person was shown, and what children were asked. */
  dialogs = [];
  prompts = [];
  /** What a child submits, by the name of its charter, or a function of its prompt. `{ error }` is an outage, and `{ unfinished }` a refusal. The others find nothing. */
  answers = {};

  constructor(project, env = {}) {
    this.project = project;
    this.ws = openWorkspace(project.dir, env);
    const shown = (text, answer) => this.dialogs.push(text) && answer;
    this.host = {
      ws: this.ws,
      person: {
        via: 'dialog',
        confirm: async (title, body) => shown(`${title}\n${body}`, true),
        choose: async (title, options) => shown(title, options[0]),
        write: async (title) => shown(title, 'Because.'),
      },
      models: {
        contextWindow: () => 200_000,
        run: async ({ system, prompt, brief = '' }) => {
          this.prompts.push(`${system}\n${prompt}\n${brief}`);
          const scripted = this.answers[/adlc-(prosecutor|gate)-\w+/.exec(prompt)?.[0]];
          const answer = typeof scripted === 'function' ? await scripted(this.prompts.at(-1)) : scripted;
          return {
            error: answer?.error,
            submitted: answer ?? { gaps: [], findings: [] },
            unfinished: answer?.unfinished,
            tokens: NO_TOKENS,
            model: 'scripted/model',
          };
        },
      },
    };
  }

  static async start(files, ticket, { route = 'bounded', settings = {}, prepare, dirty = {}, env } = {}) {
    const engine = new Engine(Project.create(files), env);
    const { project, ws, host } = engine;
    prepare?.(project);
    init(ws);
    const config = JSON.parse(project.read('.adlc/config.json'));
    project.write({ '.adlc/config.json': { ...config, pi: { ...config.pi, reachSeconds: 0, ...settings } } });
    project.commit('Set up').git('checkout', '-qb', 'work');
    project.write(dirty);
    applyChange(ws, { operation: 'create', ticket: { id: 'T1', title: 'Sample', ...ticket } });
    expect((await triage(host, route, 'T1')).ok).toBe(true);
    return engine;
  }

  get status() {
    return statusOf(this.ws, 'T1');
  }

  /** Writes files, runs the gate as the model would, and returns its words. */
  async passes(files = {}) {
    this.project.write(files);
    const { ok, text } = await advance(this.host);
    expect(ok, text).toBe(true);
    return text;
  }

  async holds(files = {}) {
    this.project.write(files);
    const { ok, text } = await advance(this.host);
    expect(ok, text).toBe(false);
    return text;
  }

  /** The person's next step. Returns whether it went through. */
  async next() {
    return (await next(this.host)).ok;
  }

  /** From P5 to the acceptance. Returns that dialog. */
  async accepted() {
    await this.passes();
    expect(await this.next()).toBe(true);
    return this.dialogs.at(-1);
  }

  /** Commits everything, and runs the CI gate. */
  ci() {
    return this.project.commit('Work').cli('rails-guard-ci --base main');
  }
}
