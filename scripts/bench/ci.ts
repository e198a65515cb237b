// How the time of `rails-guard-ci` grows with a branch's commits, each of which adds to the ledger.
import { execFileSync } from 'node:child_process';
import { openWorkspace } from '../../src/repo/workspace.ts';
import { append } from '../../src/ticket/append.ts';
import { CLEAN_ENV, PROGRAM, Project } from '../harness/project.ts';
import { compare } from './timing.ts';

const COMMITS_PER_IMPORT = 200;

function branchOf(commits: number): Project {
  const project = Project.create({ 'README.md': '' });
  project.cli('init');
  project.commit('Set up').git('checkout', '-qb', 'work');
  append(
    openWorkspace(project.dir, {}),
    Array.from({ length: commits }, () => ({ gate: 'note' })),
  );
  const path = project.git('ls-files', '--others', '.adlc/manifest.d/*.jsonl');
  const lines = project.read(path)?.split(/(?<=\n)/) ?? [];
  let text = '';
  while (lines.length > 0) {
    const stream = lines.splice(0, COMMITS_PER_IMPORT).map((line, index) => {
      text += line;
      const header = 'commit refs/heads/work\ncommitter Sample <sample@example.invalid> now\ndata 4\nNote\n';
      const parent = index === 0 ? 'from refs/heads/work^0\n' : '';
      return `${header}${parent}M 100644 inline ${path}\ndata ${Buffer.byteLength(text)}\n${text}\n`;
    });
    execFileSync('git', ['fast-import', '--quiet', '--date-format=now'], { cwd: project.dir, input: stream.join('') });
  }
  return project;
}

/** The CPU time of the program and of git. The last line of `times` has it for the shell's children. */
const cpuTimeIn =
  ({ dir }: Project) =>
  async (): Promise<number> => {
    const argv = ['-c', '"$0" "$1" rails-guard-ci --base main && times', process.execPath, PROGRAM];
    const last = execFileSync('bash', argv, { cwd: dir, env: CLEAN_ENV }).toString().trim().split('\n').at(-1) ?? '';
    return [...last.matchAll(/(\d+)m([\d.]+)s/g)].reduce((ms, [, m, s]) => ms + (Number(m) * 60 + Number(s)) * 1000, 0);
  };

export const benchCi = (): Promise<void> =>
  compare('CPU time of CI on 2,500 commits, against 250', cpuTimeIn(branchOf(2500)), cpuTimeIn(branchOf(250)), 3);
