// A real Gitea on loopback, for the tests and the benchmark. It needs `gitea` on PATH.
import assert from 'node:assert/strict';
import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { chownSync, mkdtempSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir, userInfo } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { remove } from '../../src/repo/files.ts';
import { CLEAN_ENV, type Env, type Project } from './project.ts';

/** The owner of each repository, someone who may write to it, and someone who may only read. */
const ACCOUNTS = ['owner', 'writer', 'reader'] as const;
export type Account = (typeof ACCOUNTS)[number];
export const LABEL = 'adlc';
const NOBODY = 65534;

/** Gitea does some of its work after it has replied, such as taking in a push. */
export async function soon<T>(action: () => Promise<T>): Promise<T> {
  for (let tries = 0; ; tries++) {
    try {
      return await action();
    } catch (error) {
      if (tries === 600) throw error;
      await sleep(200);
    }
  }
}

export class GiteaServer {
  readonly url: string;
  readonly tokens: Readonly<Record<Account, string>>;
  readonly #folder = mkdtempSync(join(tmpdir(), 'adlc-pi-gitea-'));
  readonly #process: ChildProcess;
  #repositories = 0;

  private constructor(port: number) {
    this.url = `http://127.0.0.1:${port}`;
    const [folder, isRoot] = [this.#folder, process.getuid?.() === 0];
    // Gitea will not run as root.
    const user = isRoot ? 'nobody' : userInfo().username;
    const settings = `RUN_USER=${user}
[database]
DB_TYPE=sqlite3
SQLITE_JOURNAL_MODE=WAL
[server]
HTTP_ADDR=127.0.0.1
HTTP_PORT=${port}
ROOT_URL=${this.url}
DISABLE_SSH=true
OFFLINE_MODE=true
[security]
INSTALL_LOCK=true
PASSWORD_HASH_ALGO=pbkdf2_v1
[cron.update_checker]
ENABLED=false
[log]
LEVEL=Fatal
`;
    const file = join(folder, 'app.ini');
    writeFileSync(file, settings);
    if (isRoot) for (const path of [folder, file]) chownSync(path, NOBODY, NOBODY);
    const env = { PATH: CLEAN_ENV.PATH, HOME: folder, USER: user, GITEA_WORK_DIR: folder };
    const options = { cwd: folder, env, ...(isRoot && { uid: NOBODY, gid: NOBODY }) };
    const run = (...args: string[]): string => String(execFileSync('gitea', ['--config', file, ...args], options));
    run('migrate');
    const tokenFor = (name: string): string => {
      const account = [`--username=${name}`, `--email=${name}@example.invalid`, `--password=${name}-password`];
      const said = run('admin', 'user', 'create', ...account, '--must-change-password=false', '--access-token');
      return /\b[0-9a-f]{40}\b/.exec(said)?.[0] ?? assert.fail(said);
    };
    this.tokens = Object.fromEntries(ACCOUNTS.map((name) => [name, tokenFor(name)])) as Record<Account, string>;
    this.#process = spawn('gitea', ['--config', file, 'web'], { ...options, stdio: 'ignore' });
    process.on('exit', () => this.stop());
  }

  static async start(): Promise<GiteaServer> {
    const probe = createServer().listen(0, '127.0.0.1');
    await once(probe, 'listening');
    const { port } = probe.address() as AddressInfo;
    await once(probe.close(), 'close');
    const server = new GiteaServer(port);
    await soon(() => server.call('owner', 'GET', '/version'));
    return server;
  }

  stop(): void {
    this.#process.kill('SIGKILL');
    remove(this.#folder);
  }

  async call<T>(account: Account, method: string, path: string, body?: object): Promise<T> {
    const headers = { authorization: `token ${this.tokens[account]}`, 'content-type': 'application/json' };
    const reply = await fetch(`${this.url}/api/v1${path}`, { method, headers, body: JSON.stringify(body) });
    const text = await reply.text();
    assert.ok(reply.ok, `${method} ${path} gave ${reply.status}: ${text}`);
    return JSON.parse(text || 'null');
  }

  /** Makes a public repository with the label, as the project's origin, and pushes main to it. */
  async host(project: Project): Promise<HostedProject> {
    const name = `sample${++this.#repositories}`;
    await this.call('owner', 'POST', '/user/repos', { name, default_branch: 'main' });
    const call: HostedProject['call'] = (account, method, path, body) =>
      this.call(account, method, `/repos/owner/${name}${path}`, body);
    await call('owner', 'PUT', '/collaborators/writer', { permission: 'write' });
    const label = await call<{ id: number }>('owner', 'POST', '/labels', { name: LABEL, color: '#336699' });
    project.git('remote', 'add', 'origin', `${this.url}/owner/${name}.git`);
    const git: HostedProject['git'] = (checkout, ...args) =>
      checkout.git('-c', `http.extraHeader=Authorization: token ${this.tokens.owner}`, ...args);
    git(project, 'push', '--quiet', '--set-upstream', 'origin', 'main');
    await soon(() => call('owner', 'GET', '/branches/main'));
    return { call, git, labelId: label.id, env: { GITEA_TOKEN: this.tokens.owner } };
  }
}

export interface HostedProject {
  /** `path` follows the repository's own. */
  call<T>(account: Account, method: string, path: string, body?: object): Promise<T>;
  /** Runs git as the owner. The checkout itself holds no credentials. */
  git(checkout: Project, ...args: string[]): string;
  readonly labelId: number;
  readonly env: Env;
}
