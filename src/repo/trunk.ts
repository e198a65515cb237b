// Where the trunk is, and where HEAD left it. Every caller asks here, so that the gates, the report and CI agree.

import { AdlcError, catching, isBadInput } from './errors.ts';
import { askGit, commitOf, currentBranch, isAncestor, mergeBase, requireCommit, shallowHint } from './git.ts';
import { CONFIG } from './layout.ts';
import { settingsOrDefaults } from './settings.ts';
import type { Workspace } from './workspace.ts';

export interface Trunk {
  /** The branch's name, without a remote. */
  readonly name: string;
  /** The full names of the remote's branch and the local one, in that order, where they exist. */
  readonly refs: readonly string[];
}

const DEFAULT_NAMES = ['main', 'master'];
const USUAL_NAMES = [...DEFAULT_NAMES, 'develop', 'development', 'dev', 'trunk'];
const ORIGIN = 'refs/remotes/origin/';
const HOW_TO_NAME = `Name it with --base, or with "pi.baseBranch" in ${CONFIG}.`;

/** The last form is for a setting that names a remote, such as `upstream/main`. */
const refsOf = (name: string): string[] => [`${ORIGIN}${name}`, `refs/heads/${name}`, `refs/remotes/${name}`];

/**
 * A clone of someone's checkout takes origin/HEAD from the branch that they were on. Comparing that branch with itself
 * would pass anything, so it counts as the trunk only if it is named like one.
 */
function remoteDefault(ws: Workspace): string | undefined {
  const name = askGit(ws.root, ['symbolic-ref', '--quiet', `${ORIGIN}HEAD`])?.slice(ORIGIN.length);
  if (name === undefined || USUAL_NAMES.includes(name)) return name;
  const branch = currentBranch(ws);
  const isCheckedOut = branch === null ? commitOf(ws, 'HEAD') === commitOf(ws, `${ORIGIN}HEAD`) : branch === name;
  return isCheckedOut ? undefined : name;
}

/** The setting `baseBranch`, else origin/HEAD, else main or master. Undefined where that branch does not exist. */
export function findTrunk(ws: Workspace): Trunk | undefined {
  if (!ws.gitDir) return undefined;
  const setting = settingsOrDefaults(ws).baseBranch?.replace(/^(refs\/heads\/|(refs\/remotes\/)?origin\/)/, '');
  const names = setting ? [setting] : [remoteDefault(ws) ?? [], DEFAULT_NAMES].flat();
  const existing = askGit(ws.root, ['for-each-ref', '--format=%(refname)', ...names.flatMap(refsOf)])?.split('\n');
  return names
    .map((name) => ({ name, refs: refsOf(name).filter((ref) => existing?.includes(ref)) }))
    .find(({ refs }) => refs.length > 0);
}

function requireTrunk(ws: Workspace): Trunk {
  const trunk = findTrunk(ws);
  if (trunk) return trunk;
  const { baseBranch } = settingsOrDefaults(ws);
  throw new AdlcError(
    baseBranch
      ? `${CONFIG} names "${baseBranch}" as the base branch, but it is neither here nor on origin.${shallowHint(ws) || ' Fetch it, or change the setting.'}`
      : `There is no base branch to compare with: no main, no master, and no other branch at origin/HEAD. ${HOW_TO_NAME}${shallowHint(ws)}`,
  );
}

/** Where HEAD left `base`, or else the trunk. Of the local trunk and the remote's, git takes the later fork. */
export function forkPoint(ws: Workspace, base?: string): string {
  const { name, refs } = base === undefined ? requireTrunk(ws) : { name: base, refs: [requireCommit(ws, base)] };
  const fork = mergeBase(ws, 'HEAD', ...refs);
  if (fork) return fork;
  throw new AdlcError(`HEAD shares no history with "${name}".${shallowHint(ws)}`);
}

/** For callers that can do without a trunk. */
export const forkPointIfAny = (ws: Workspace): string | undefined => catching(isBadInput, () => forkPoint(ws));

/** The ref that a branch's commits are judged against: CI's variables, else the trunk. It is never the branch itself. */
export function baseToJudge(ws: Workspace): string {
  const { RAILS_BASE, BASE_REF, GITHUB_BASE_REF } = ws.env;
  if (RAILS_BASE || BASE_REF || GITHUB_BASE_REF) return RAILS_BASE || `origin/${BASE_REF || GITHUB_BASE_REF}`;
  const { name, refs } = requireTrunk(ws);
  const others = refs.filter((ref) => ref !== `refs/heads/${currentBranch(ws)}`);
  const fork = others.length > 1 && mergeBase(ws, 'HEAD', ...others);
  const ref = others.find((other) => !fork || isAncestor(ws, fork, other));
  if (ref === undefined)
    throw new AdlcError(
      `There is no base to compare with: ${name} is checked out, and origin/${name} does not exist. Name one with --base.`,
    );
  // A tag of the same name would win over a branch's short name.
  return askGit(ws.root, ['rev-parse', '--abbrev-ref=strict', ref]) ?? ref;
}
