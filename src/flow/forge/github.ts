// GitHub and GitHub Enterprise. The replies have the types of GitHub's own description of its API.

import type { components } from '@octokit/openapi-types';
import { composePaginateRest } from '@octokit/plugin-paginate-rest';
import { joinBlocks } from '../../repo/index.ts';
import type { FailedCheck, Forge, ForgeAddress, Issue, Labelling, LineComment, Pull, PullReview } from './forge.ts';
import { loginOf, type Parameters, RestForge, unlessRefused } from './rest.ts';

type Reply<Name extends keyof components['schemas']> = components['schemas'][Name];

const VERDICTS: Readonly<Record<string, PullReview['verdict']>> = {
  CHANGES_REQUESTED: 'changes',
  APPROVED: 'approval',
};
const LAST_EDIT = `query ($owner: String!, $repo: String!, $number: Int!) {
  repository(owner: $owner, name: $repo) { issue(number: $number) { lastEditedAt } }
}`;

/** GitHub's own hosts serve the API under a name of its own, and an Enterprise server under a path. */
export function apiOf({ url }: ForgeAddress): string {
  const { hostname } = new URL(url);
  return hostname === 'github.com' || hostname.endsWith('.ghe.com') ? `https://api.${hostname}` : `${url}/api/v3`;
}

export class GitHub extends RestForge implements Forge {
  protected list<T>(path: string, parameters: Parameters = {}): Promise<T[]> {
    return composePaginateRest<T>(this.octokit, { ...parameters, method: 'GET', url: this.urlOf(path), per_page: 100 });
  }

  async hasLabel(name: string): Promise<boolean> {
    return (await unlessRefused(this.get(`/labels/${encodeURIComponent(name)}`), 404)) !== undefined;
  }

  labelled(label: string): Promise<Issue[]> {
    return this.listLabelled(label, { sort: 'created', direction: 'asc' });
  }

  hasChangedSince(time: number): Promise<boolean> {
    return this.listsAnySince(time, { per_page: 1 });
  }

  #events({ number }: Issue): Promise<Reply<'issue-event'>[]> {
    return this.list(`/issues/${number}/events`);
  }

  async labelling(issue: Issue, label: string): Promise<Labelling | undefined> {
    const last = (await this.#events(issue)).findLast(
      (each) => each.event === 'labeled' && each.label?.name?.toLowerCase() === label.toLowerCase(),
    );
    return last && { id: String(last.id), by: loginOf(last.actor), at: Date.parse(last.created_at) };
  }

  async mayBeEditedSince(issue: Issue, time: number): Promise<boolean> {
    if (issue.updatedAt <= time) return false;
    const isRename = ({ event, created_at }: Reply<'issue-event'>): boolean =>
      event === 'renamed' && Date.parse(created_at) >= time;
    if ((await this.#events(issue)).some(isRename)) return true;
    // Only the GraphQL API tells an edit of the body from a comment. Where it will not, the answer is not known.
    const { owner, repo } = this.address;
    const found = await this.octokit
      .graphql<{ repository: { issue: { lastEditedAt: string | null } } }>(LAST_EDIT, {
        owner,
        repo,
        number: issue.number,
      })
      .then(({ repository }) => repository.issue.lastEditedAt)
      .catch(() => undefined);
    return found === undefined || (found !== null && Date.parse(found) >= time);
  }

  async pullFrom(branch: string): Promise<Pull | undefined> {
    const filter = { state: 'all', head: `${this.address.owner}:${branch}`, sort: 'created', direction: 'desc' };
    const pulls = (await this.list<Reply<'pull-request-simple'>>('/pulls', filter)).map((pull) => this.pullOf(pull));
    return pulls.find((pull) => pull.branch === branch && !pull.isFromFork);
  }

  async reviews(number: number): Promise<PullReview[]> {
    const rows = await this.list<Reply<'pull-request-review'>>(`/pulls/${number}/reviews`);
    return rows.flatMap(({ id, user, state, body, submitted_at }) =>
      submitted_at
        ? {
            id: String(id),
            author: loginOf(user),
            verdict: VERDICTS[state] ?? 'comment',
            body,
            at: Date.parse(submitted_at),
          }
        : [],
    );
  }

  async lineComments(number: number, review: PullReview): Promise<LineComment[]> {
    // The list for one review gives positions in the diff. This one gives lines.
    const rows = await this.list<Reply<'pull-request-review-comment'>>(`/pulls/${number}/comments`);
    return rows
      .filter((row) => String(row.pull_request_review_id) === review.id)
      .map(({ user, path, line, original_line, body }) => ({
        author: loginOf(user),
        path,
        line: line ?? original_line,
        body,
      }));
  }

  async failedChecks(commit: string): Promise<FailedCheck[]> {
    // A fine-grained token may lack the right to either.
    const read = async <T>(path: string, parameters?: Parameters): Promise<T[]> =>
      (await unlessRefused(this.list<T>(`/commits/${commit}/${path}`, parameters), 403, 404, 422)) ?? [];
    const runs = await read<Reply<'check-run'>>('check-runs', { filter: 'latest' });
    const statuses = await read<Reply<'status'>>('statuses');
    // The newest comes first, and is the one that counts. A workflow that ran twice has two runs of one name.
    const newest = <T>(rows: readonly T[], nameOf: (row: T) => string): T[] =>
      [...Map.groupBy(rows, nameOf).values()].flatMap((same) => same.slice(0, 1));
    const jobLog = (id: number | bigint): Promise<string | undefined> =>
      unlessRefused(this.get<string>(`/actions/jobs/${id}/logs`).then(String), 403, 404, 410);
    return [
      ...newest(
        runs.toSorted((a, b) => Number(b.id) - Number(a.id)),
        ({ name }) => name,
      )
        .filter(({ conclusion }) => conclusion === 'failure' || conclusion === 'timed_out')
        .map(({ id, name, app, output }) => ({
          name,
          summary: joinBlocks(output.title, output.summary),
          log: async () => (app?.slug === 'github-actions' ? jobLog(id) : (output.text ?? undefined)),
        })),
      ...newest(statuses, ({ context }) => context)
        .filter(({ state }) => state === 'failure' || state === 'error')
        .map(({ context, description }) => ({ name: context, summary: description ?? '', log: async () => undefined })),
    ];
  }
}
