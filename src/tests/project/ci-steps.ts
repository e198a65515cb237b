// Reads the shell steps that a project's CI runs on a change: GitHub Actions, Gitea, Forgejo and GitLab.

import { createRequire } from 'node:module';
import { posix } from 'node:path';
import {
  AdlcError,
  at,
  isRecord,
  isText,
  type JsonObject,
  listNames,
  messageOf,
  readText,
  WORK_WORKFLOW,
  WORKFLOW,
  type Workspace,
} from '../../repo/index.ts';
import { Folder, packageManager } from './project.ts';

const WORKFLOW_FOLDERS = ['.github/workflows', '.gitea/workflows', '.forgejo/workflows'];
const GITLAB_FILE = '.gitlab-ci.yml';
const MAX_MATRIX_JOBS = 64;
const MAX_NESTING = 5;

/** Stands in a script for a value that only the CI service knows. */
export const UNKNOWN = 'CI_ONLY_VALUE';
const SECRET = `${UNKNOWN}_SECRET`;
/** Tokens that a step is commonly handed, and works without. */
const OPTIONAL_TOKEN = /^(GITHUB_TOKEN|GH_TOKEN|TURBO_\w+|NX_\w+|CODECOV_\w+)$/;

type Variables = Readonly<Record<string, string>>;

export interface CiStep {
  readonly script: string;
  readonly folder: string;
  readonly env: Variables;
  /** It deploys, is handed a secret, or is allowed to fail, so it is no test of a change. */
  readonly isExcluded: boolean;
}

/** What a step inherits from its workflow, its job and the action that holds it. */
interface StepScope {
  /** By their names in an expression, such as `matrix.os`. */
  readonly values: Variables;
  readonly env: Variables;
  readonly folder: string;
  readonly isExcluded: boolean;
  readonly depth: number;
}

const TOP: StepScope = { values: { 'runner.os': 'Linux' }, env: {}, folder: '', isExcluded: false, depth: 0 };

const fields = (value: unknown): JsonObject => (isRecord(value) ? value : {});
const items = (value: unknown): unknown[] => [value ?? []].flat(MAX_NESTING);

function readYaml(ws: Workspace, path: string): JsonObject | undefined {
  const text = readText(at(ws, path), path);
  if (text === undefined) return undefined;
  const yaml: typeof import('yaml') = createRequire(import.meta.url)('yaml');
  try {
    // A GitLab file may begin with a document that only declares its inputs.
    const last = yaml.parseAllDocuments(text, { merge: true, logLevel: 'silent' }).map((document) => {
      if (document.errors[0]) throw document.errors[0];
      return document.toJS();
    });
    return fields(last.findLast(isRecord));
  } catch (cause) {
    throw new AdlcError(`${path} is not valid YAML: ${messageOf(cause).split(/:?\n/)[0]}.`, { cause });
  }
}

/** Undefined where only the CI service can tell. It knows names, literals, `!`, `==`, `!=`, `&&` and `||`. */
function evaluate(expression: string, scope: StepScope): string | undefined {
  const isFalse = (value: string | undefined): boolean => value === '' || value === 'false';
  const text = expression.trim();
  if (/\bsecrets\./.test(text)) return SECRET;
  if (/^'[^']*'$/.test(text)) return text.slice(1, -1);
  if (/^(true|false|[\d.]+)$/.test(text)) return text;
  if (/^(failure|cancelled)\(\)$/.test(text)) return 'false';
  if (text.includes('(')) return undefined;
  for (const operator of ['||', '&&']) {
    if (!text.includes(operator)) continue;
    const values = text.split(operator).map((part) => evaluate(part, scope));
    if (operator === '&&') return values.find(isFalse) ?? (values.includes(undefined) ? undefined : values.at(-1));
    return values.every(isFalse) ? '' : values.find((value) => !isFalse(value));
  }
  const [, left, operator, right] = /^(.+?)([=!]=)(.+)$/.exec(text) ?? [];
  if (left && right) {
    const [a, b] = [left, right].map((side) => evaluate(side, scope)?.toLowerCase());
    return a === undefined || b === undefined ? undefined : String((a === b) === (operator === '=='));
  }
  if (text.startsWith('!')) {
    const value = evaluate(text.slice(1), scope);
    return value === undefined ? undefined : String(isFalse(value));
  }
  if (text.startsWith('env.')) return scope.env[text.slice(4)];
  return scope.values[text] ?? (/^(matrix|inputs)\.[\w.-]+$/.test(text) && !scope.values.matrix ? '' : undefined);
}

const fill = (value: unknown, scope: StepScope): string =>
  String(value ?? '').replace(/\$\{\{(.*?)\}\}/gs, (_, expression) => evaluate(expression, scope) ?? UNKNOWN);

const fillAll = (values: unknown, scope: StepScope, prefix = ''): Variables =>
  Object.fromEntries(
    Object.entries(fields(values)).flatMap(([name, value]) =>
      isRecord(value)
        ? Object.entries(fillAll(value, scope, `${prefix}${name}.`))
        : [[prefix + name, fill(value, scope)]],
    ),
  );

function isSkipped({ if: condition }: JsonObject, scope: StepScope): boolean {
  if (condition === undefined) return false;
  const expression = String(condition).replace(/^\s*\$\{\{(.*)\}\}\s*$/s, '$1');
  const isForRelease = /refs\/tags|== *'(release|schedule|tag)'/.test(expression) && !/!|\|\|/.test(expression);
  return isForRelease || ['', 'false'].includes(evaluate(expression, scope) ?? 'unknown');
}

/** The scope inside a workflow, a job or a step. */
function enter(node: JsonObject, outer: StepScope): StepScope {
  const scope = { ...outer, env: { ...outer.env, ...fillAll(node.env, outer) } };
  const folder = node['working-directory'] ?? fields(fields(node.defaults).run)['working-directory'];
  const hasSecret = Object.entries(scope.env).some(
    ([name, value]) => value.includes(SECRET) && !OPTIONAL_TOKEN.test(name),
  );
  const mayFail = fill(node['continue-on-error'], scope) === 'true';
  return {
    ...scope,
    folder: folder === undefined ? outer.folder : fill(folder, scope).replace(`${UNKNOWN}/`, ''),
    isExcluded: outer.isExcluded || hasSecret || mayFail || node.environment !== undefined,
  };
}

function matrixOf(job: JsonObject, scope: StepScope): Variables[] {
  const { matrix } = fields(job.strategy);
  const { include, exclude, ...axes } = fields(matrix);
  if ([matrix, include, ...Object.values(axes)].some(isText)) return [{ matrix: UNKNOWN }];
  const rowOf = (row: unknown): Variables => fillAll(row, scope, 'matrix.');
  const product = Object.entries(axes).reduce<Variables[]>(
    (rows, [name, values]) =>
      rows
        .flatMap((row) => items(values).map((value) => ({ ...row, ...rowOf({ [name]: value }) })))
        .slice(0, MAX_MATRIX_JOBS),
    Object.keys(axes).length > 0 ? [{}] : [],
  );
  const fits = (row: Variables, part: Variables): boolean =>
    Object.entries(part).every(([name, value]) => (row[name] ?? value) === value);
  const kept = product.filter((row) => !items(exclude).some((part) => fits(row, rowOf(part))));
  const extras = items(include).map(rowOf);
  const rows = [
    ...kept.map((row) => Object.assign({}, row, ...extras.filter((extra) => fits(row, extra)))),
    ...extras.filter((extra) => !kept.some((row) => fits(row, extra))),
  ];
  return rows.length > 0 ? rows : [{}];
}

/** The command that each well-known action runs, from its inputs. */
const ACTIONS: Readonly<Record<string, (inputs: Variables) => string>> = {
  'golangci/golangci-lint-action': ({ args = '' }) => `golangci-lint run ${args}`,
  'dominikh/staticcheck-action': () => 'staticcheck ./...',
  'astral-sh/ruff-action': ({ args = 'check', src = '.' }) => `ruff ${args} ${src}`,
  'chartboost/ruff-action': ({ args = 'check', src = '.' }) => `ruff ${args} ${src}`,
  'psf/black': ({ options = '--check --diff', src = '.' }) => `black ${options} ${src}`,
  'jakebailey/pyright-action': () => 'pyright',
  'actions-rs/cargo': ({ command = '', args = '' }) => `cargo ${command} ${args}`,
  'actions-rs/clippy-check': ({ args = '' }) => `cargo clippy ${args}`,
  'actions-rust-lang/rustfmt': () => 'cargo fmt --all --check',
  'crate-ci/typos': ({ files = '' }) => `typos ${files}`,
};

/** The scope inside a local action or a reusable workflow, which declares these inputs. */
function called(caller: JsonObject, declared: unknown, scope: StepScope): StepScope {
  const defaults = Object.entries(fields(declared)).map(([name, input]) => [name, fields(input).default]);
  const inputs = fillAll({ ...Object.fromEntries(defaults), ...fields(caller.with) }, scope, 'inputs.');
  return { ...scope, values: { ...TOP.values, ...inputs }, folder: '', depth: scope.depth + 1 };
}

function stepsOf(ws: Workspace, steps: unknown, outer: StepScope): CiStep[] {
  return items(steps)
    .map(fields)
    .flatMap((step): CiStep[] => {
      const scope = enter(step, outer);
      if (isSkipped(step, scope) || !/^(bash|sh|$)/.test(fill(step.shell, scope))) return [];
      const { env, isExcluded } = scope;
      if (step.run !== undefined) return [{ script: fill(step.run, scope), folder: scope.folder, env, isExcluded }];
      const uses = String(step.uses);
      if (uses.startsWith('./') && scope.depth < MAX_NESTING) {
        const action = readYaml(ws, posix.join(uses, 'action.yml')) ?? readYaml(ws, posix.join(uses, 'action.yaml'));
        return stepsOf(ws, fields(action?.runs).steps, called(step, action?.inputs, scope));
      }
      const inputs = fillAll(step.with, scope);
      const script = ACTIONS[uses.replace(/@.*/, '').toLowerCase()]?.(inputs).replace(/\s+/g, ' ');
      return script ? [{ script, folder: inputs['working-directory'] ?? '', env, isExcluded }] : [];
    });
}

function jobsOf(ws: Workspace, workflow: JsonObject, outer: StepScope): CiStep[] {
  const shared = enter(workflow, outer);
  return Object.values(fields(workflow.jobs))
    .map(fields)
    .flatMap((job) =>
      matrixOf(job, shared).flatMap((row) => {
        const scope = enter(job, { ...shared, values: { ...shared.values, ...row } });
        if (isSkipped(job, scope) || /windows/i.test(fill(job['runs-on'], scope))) return [];
        if (!isText(job.uses)) return stepsOf(ws, job.steps, scope);
        const inner = job.uses.startsWith('./') && scope.depth < MAX_NESTING && readYaml(ws, posix.join(job.uses));
        if (!inner) return [];
        return jobsOf(ws, inner, { ...called(job, fields(fields(inner.on).workflow_call).inputs, scope), env: {} });
      }),
    );
}

function runsOnChanges({ on }: JsonObject): boolean {
  const events = isRecord(on) ? Object.keys(on) : items(on);
  const push = fields(fields(on).push);
  const isForTags = push.tags !== undefined && push.branches === undefined;
  return events.some(
    (event) => event === 'pull_request' || event === 'merge_group' || (event === 'push' && !isForTags),
  );
}

function gitlabSteps(ws: Workspace): CiStep[] {
  const file = readYaml(ws, GITLAB_FILE) ?? {};
  const extended = (job: JsonObject, depth = 0): JsonObject => {
    const parents = depth < MAX_NESTING ? items(job.extends) : [];
    return Object.assign({}, ...parents.map((name) => extended(fields(file[String(name)]), depth + 1)), job);
  };
  return Object.entries(file).flatMap(([name, node]) => {
    const job = extended(fields(node));
    if (name.startsWith('.') || job.script === undefined) return [];
    const isOptional = job.allow_failure === true || job.when === 'manual' || items(job.only).includes('tags');
    const deploys = ['environment', 'release', 'secrets'].some((key) => key in job) || job.stage === 'deploy';
    const script = [...items(job.before_script), ...items(job.script)].filter(isText).join('\n');
    const env = fillAll({ ...fields(file.variables), ...fields(job.variables) }, TOP);
    return [{ script, folder: '', env, isExcluded: isOptional || deploys }];
  });
}

/** In the order of the files. Throws where one does not parse. Our own workflows are left out. */
export function readCiSteps(ws: Workspace): CiStep[] {
  const ours = [WORKFLOW, WORK_WORKFLOW].map((path) => posix.basename(path));
  const workflows = WORKFLOW_FOLDERS.flatMap((folder) =>
    listNames(at(ws, folder))
      .filter((name) => /\.ya?ml$/.test(name) && !ours.includes(name))
      .map((name) => readYaml(ws, `${folder}/${name}`) ?? {}),
  );
  const steps = [
    ...workflows.filter(runsOnChanges).flatMap((workflow) => jobsOf(ws, workflow, TOP)),
    ...gitlabSteps(ws),
  ];
  // CI installs `nr` for itself. It runs a script with whichever package manager the project has.
  const withoutNr = (step: CiStep): CiStep => ({
    ...step,
    script: step.script.replace(
      /(?<=^\s*|[;&|]\s*)nr (?=[\w-])/gm,
      () => `${packageManager(new Folder(ws, step.folder))} run `,
    ),
  });
  return [...new Map(steps.map((step) => [JSON.stringify(step), withoutNr(step)])).values()];
}
