// A scratch git repository, and the adlc-pi program run in it.
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { homedir, tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { readBytes, remove } from '../../src/repo/files.ts';
import { pretty } from '../../src/repo/json.ts';
import { packagePath } from '../../src/repo/package.ts';
import type { Status } from '../../src/ticket/status.ts';

/** An object is written as JSON; undefined removes the file. */
export type Files = Readonly<Record<string, string | Buffer | object | undefined>>;
export type Env = Readonly<Record<string, string | undefined>>;

export const PROGRAM: string = packagePath('bin', 'adlc-pi.js');

const scratch = realpathSync(mkdtempSync(join(tmpdir(), 'adlc-pi-')));
export const removeScratch = (): void => remove(scratch);
process.on('exit', removeScratch);

export const scratchFolder = (): string => mkdtempSync(join(scratch, 'x'));

/** Nothing of the user's own pi, git or ADLC set-up gets in. */
export const CLEAN_ENV: Env = {
  PATH: [packagePath('node_modules', '.bin'), process.env.PATH].join(delimiter),
  HOME: scratchFolder(),
  XDG_CACHE_HOME: packagePath('node_modules', '.cache'),
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(homedir(), '.rustup'),
  LANG: 'C.UTF-8',
  PI_OFFLINE: '1',
  PI_SKIP_VERSION_CHECK: '1',
  npm_config_update_notifier: 'false',
};

export interface Run {
  readonly code: number | null;
  readonly stdout: string;
  readonly text: string;
}

export class Project {
  readonly dir: string;

  constructor(dir: string) {
    this.dir = dir;
  }

  /** With the files committed on main. */
  static create(files: Files): Project {
    const project = new Project(scratchFolder());
    project.git('init', '--quiet', '--initial-branch=main');
    return project.configure().write(files).commit('Start');
  }

  configure(): this {
    const settings = {
      'user.name': 'Sample',
      'user.email': 'sample@example.invalid',
      'gc.auto': '0',
      'core.editor': 'true',
    };
    for (const [name, value] of Object.entries(settings)) this.git('config', name, value);
    return this;
  }

  path(file: string): string {
    return join(this.dir, file);
  }

  read(file: string): string | undefined {
    return readBytes(this.path(file))?.toString();
  }

  write(files: Files): this {
    for (const [file, content] of Object.entries(files)) {
      if (content === undefined) remove(this.path(file));
      else {
        mkdirSync(dirname(this.path(file)), { recursive: true });
        writeFileSync(
          this.path(file),
          typeof content === 'string' || Buffer.isBuffer(content) ? content : pretty(content),
        );
      }
    }
    return this;
  }

  git(...args: string[]): string {
    return execFileSync('git', args, {
      cwd: this.dir,
      env: CLEAN_ENV,
      encoding: 'utf8',
      stdio: 'pipe',
      maxBuffer: 2 ** 28,
    }).trim();
  }

  commit(message: string): this {
    this.git('add', '--all');
    this.git('commit', '--quiet', '--allow-empty', '--message', message);
    return this;
  }

  /** A string is split at spaces. */
  cli(args: string | readonly string[], env: Env = {}): Run {
    const argv = typeof args === 'string' ? args.split(' ') : args;
    const { status, stdout, stderr } = spawnSync(process.execPath, [PROGRAM, ...argv], {
      cwd: this.dir,
      env: { ...CLEAN_ENV, ...env },
      encoding: 'utf8',
    });
    return { code: status, stdout, text: stdout + stderr };
  }

  status(ticket?: string): Status {
    return JSON.parse(this.cli(['status', '--json', ...(ticket ? ['--ticket', ticket] : [])]).stdout);
  }
}
