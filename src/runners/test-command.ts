import { attempt } from '../base/errors.ts';
import { listNames, lstat, readText } from '../base/files.ts';
import { loadSettings } from '../workspace/settings.ts';
import { at, type Workspace } from '../workspace/workspace.ts';

export function findTestCommand(ws: Workspace): string | undefined {
  const has = (name: string): boolean => lstat(at(ws, name)) !== undefined;
  const text = (name: string): string => attempt(() => readText(at(ws, name))).value ?? '';
  const manifest = attempt(() => JSON.parse(text('package.json'))).value;
  const script: unknown = manifest?.scripts?.test;
  if (typeof script === 'string' && !script.includes('no test specified')) {
    const declared = /^(pnpm|yarn|npm)@/.exec(manifest.packageManager ?? '')?.[1];
    return `${declared ?? (has('pnpm-lock.yaml') ? 'pnpm' : has('yarn.lock') ? 'yarn' : 'npm')} test`;
  }
  if (has('Cargo.toml')) return 'cargo test';
  if (has('go.mod')) return 'go test ./...';
  const namesPytest = ['pyproject.toml', 'setup.cfg', 'tox.ini'].some((name) => text(name).includes('pytest'));
  if (namesPytest || has('pytest.ini') || has('conftest.py')) return 'pytest';
  const makefile = ['GNUmakefile', 'Makefile', 'makefile'].map(text).join('\n');
  const target = ['test', 'check'].find((name) => new RegExp(`^${name}\\s*:(?!=)`, 'm').test(makefile));
  if (target) return `make ${target}`;
  const files = ['', 'tests', 'test'].flatMap((folder) => listNames(at(ws, folder)));
  return files.some((name) => /^test_.*\.py$|_test\.py$|^pyproject\.toml$/.test(name)) ? 'pytest' : undefined;
}

export const testCommandOf = (ws: Workspace): string | undefined => loadSettings(ws).test ?? findTestCommand(ws);
