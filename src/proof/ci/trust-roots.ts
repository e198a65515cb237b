// The files that configure this gate change only with a label and a second person's approval.

import ignore from 'ignore';
import {
  CODEOWNERS_FILES,
  CONFIG,
  catching,
  Globs,
  isBadInput,
  isRecord,
  isReformatted,
  isTrustRoot,
  type JsonObject,
  listFirst,
  MIB,
  parseIfJson,
  requireJson,
  STORE_MARKERS,
  splitLines,
  type Workspace,
} from '../../repo/index.ts';
import { blobsAt, error, type PullRequest, type Remark, warning } from './pull-request.ts';

// Who owns a file, by GitHub's rules for CODEOWNERS.

/** GitHub does not load a larger file. */
const MAX_BYTES = 3 * MIB;
const OWNER = /^(@[\w-]+(\/[\w.-]+)?|[^@\s]+@[^@\s]+\.[^@\s]+)$/;
/** Parts of gitignore's syntax that CODEOWNERS lacks: negation, an escaped `#`, and ranges. */
const UNSUPPORTED = /^(!|\\#)|(?<!\\)\[/;

function matches(pattern: string, path: string): boolean {
  const rule = ignore({ ignorecase: false, allowRelativePaths: true }).add(pattern);
  // Unlike in gitignore, `docs/*` does not reach into the folders that it matches.
  const folder = path.slice(0, path.lastIndexOf('/') + 1);
  const isNested = pattern.endsWith('/*') && !pattern.includes('**') && folder !== '' && rule.ignores(folder);
  return !isNested && rule.ignores(path);
}

/** The owners on the last valid line that matches, in lower case: `@user`, `@org/team` or an email address. */
export function ownersOf(file: Buffer | undefined, path: string): string[] {
  const rules = splitLines(file && file.length < MAX_BYTES ? file.toString() : '').map(
    (line): string[] => line.replace(/(^|\s)#.*/, '').match(/(?:\\.|\S)+/g) ?? [],
  );
  const rule = rules.findLast(
    ([pattern, ...owners]) =>
      pattern && !UNSUPPORTED.test(pattern) && owners.every((owner) => OWNER.test(owner)) && matches(pattern, path),
  );
  return rule?.slice(1).map((owner) => owner.toLowerCase()) ?? [];
}

const LABEL = 'trust-root-change';

const recordsIn = (value: unknown): JsonObject[] => (Array.isArray(value) ? value.filter(isRecord) : []);

function handleOf(holder: JsonObject): string {
  const person = holder.user ?? holder.author;
  return `@${isRecord(person) ? person.login : person}`.toLowerCase();
}

/** The author of a labelled pull request, and the others whose latest verdict on it is an approval. */
function readApprovals({ env }: Workspace): { author?: string; approvers: string[] } {
  const event = catching(isBadInput, () => requireJson(env.GITHUB_EVENT_PATH ?? ''));
  // A merge queue's event does not hold the pull request, so the workflow fetches it.
  const request = parseIfJson(env.ADLC_PR) ?? (isRecord(event) && event.pull_request);
  if (!isRecord(request) || !recordsIn(request.labels).some(({ name }) => name === LABEL)) return { approvers: [] };
  const author = handleOf(request);
  const verdicts = recordsIn(parseIfJson(env.ADLC_PR_REVIEWS)).filter(
    ({ state }) => state !== 'COMMENTED' && state !== 'PENDING',
  );
  const latest = new Map(verdicts.map((review) => [handleOf(review), review.state]));
  return { author, approvers: [...latest.keys()].filter((who) => latest.get(who) === 'APPROVED' && who !== author) };
}

export async function checkTrustRoots(pr: PullRequest, more: readonly string[]): Promise<Remark[]> {
  const { ws, base, fork, head } = pr;
  const roots = new Globs(more);
  const ownersPath = CODEOWNERS_FILES.find((path) => base.tree.has(path));
  // A new one counts too, but not in the pull request that sets the repository up.
  const counts = (path: string): boolean =>
    fork.tree.has(path) ||
    (CODEOWNERS_FILES.includes(path) && ownersPath !== undefined) ||
    (base.tree.has(CONFIG) && !STORE_MARKERS.includes(path));
  const touched = pr.changed.filter((path) => (isTrustRoot(path) || roots.matches(path)) && counts(path));
  if (touched.length === 0) return [];
  const [before, after, trusted] = await Promise.all([
    blobsAt(ws, fork.tree, touched),
    blobsAt(ws, head.tree, touched),
    blobsAt(ws, base.tree, CODEOWNERS_FILES),
  ]);
  const { author, approvers } = readApprovals(ws);
  return touched
    .filter((path) => !isReformatted(path, before.get(path), after.get(path)))
    .map((path) => {
      const fact = `The trust root ${path} was changed`;
      const owners = ownersOf(trusted.get(ownersPath ?? ''), path);
      const others = owners.filter((owner) => owner !== author);
      if (approvers.length > 0 && (owners.length === 0 || approvers.some((who) => owners.includes(who))))
        return warning(`${fact}, with approval.`, path);
      // The workflow's token cannot list a team's members, or say whose address an email is.
      if (approvers.length > 0 && others.length > 0 && !others.some((owner) => /^@[^/]+$/.test(owner))) {
        const doubt = `It was not checked that they speak for its owner, ${listFirst(others)}.`;
        return warning(`${fact}, with the approval of ${listFirst(approvers)}. ${doubt}`, path);
      }
      const named = owners.length > 0 ? ` (${listFirst(owners)})` : '';
      const need = `the label "${LABEL}" and the approval of a code owner${named} who is not the author`;
      return error(`${fact}. That needs ${need}.`, path);
    });
}
