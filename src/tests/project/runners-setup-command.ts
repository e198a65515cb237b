// Finds the command that installs a project's dependencies in a fresh checkout. It changes no lock file.

import { loadSettings } from '../../repo/settings.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { type Folder, foldersWith, listFiles, PYTHON_MANIFESTS, pathWord } from './project.ts';

const JAVASCRIPT_LOCKS = {
  'pnpm-lock.yaml': 'pnpm install --frozen-lockfile',
  'yarn.lock': 'yarn install --frozen-lockfile',
  'bun.lock': 'bun install --frozen-lockfile',
  'bun.lockb': 'bun install --frozen-lockfile',
  'package-lock.json': 'npm ci',
  'npm-shrinkwrap.json': 'npm ci',
};

function forJavaScript(folder: Folder): string | undefined {
  if (folder.has('yarn.lock') && folder.has('.yarnrc.yml')) return 'yarn install --immutable';
  const locked = Object.entries(JAVASCRIPT_LOCKS).find(([name]) => folder.has(name))?.[1];
  const needsAny = ['dependencies', 'devDependencies', 'workspaces'].some((key) => folder.value('package.json', key));
  const isInsideAnother = folder.upwards().some((above) => above !== folder && above.has('package.json'));
  return locked ?? (needsAny && !isInsideAnother ? 'npm install --no-package-lock' : undefined);
}

/** Without a lock file, an environment is made only where the person has one, since their test command then names it. */
function forPython(folder: Folder): string | undefined {
  if (folder.has('uv.lock')) return 'uv sync --frozen';
  if (folder.has('poetry.lock')) return 'poetry install';
  const env = ['.venv', 'venv', 'env'].find((name) => folder.has(`${name}/pyvenv.cfg`));
  const wanted = [
    ...folder.names().flatMap((name) => (/^requirements.*\.txt$/.test(name) ? `-r ${pathWord(name)}` : [])),
    ...(folder.has('setup.py') || folder.value('pyproject.toml', 'project') ? ['-e .'] : []),
    ...(folder.has(`${env}/bin/pytest`) ? ['pytest'] : []),
  ];
  return env && wanted.length > 0 ? `python3 -m venv ${env} && ${env}/bin/pip install ${wanted.join(' ')}` : undefined;
}

/** Go, Cargo, Maven and Gradle fetch what they need as they test. */
export function findSetupCommand(ws: Workspace): string | undefined {
  const steps = foldersWith(ws, listFiles(ws), ['package.json', ...PYTHON_MANIFESTS]).flatMap((folder) =>
    [
      folder.has('.gitmodules') ? 'git submodule update --init --recursive' : undefined,
      forJavaScript(folder),
      forPython(folder),
    ].flatMap((command) => (command ? (folder.path === '' ? command : `(${folder.enter(command)})`) : [])),
  );
  return steps.join(' && ') || undefined;
}

export const setupCommandOf = (ws: Workspace): string | undefined =>
  loadSettings(ws).work.setup ?? findSetupCommand(ws);
