// Gitea and Forgejo, whose API is GitHub's in outline only.

import type { FailedCheck, Forge, Issue, Labelling, LineComment, Pull, PullReview } from './forge.ts';
import { loginOf, type Parameters, RestForge, type RestPull, type RestUser, unlessRefused } from './rest.ts';

interface GiteaEvent {
  readonly id: number;
  readonly type: string;
  readonly user: RestUser;
  readonly label: { readonly name: string } | null;
  /** "1" where a label was put on, and empty where it was taken off. */
  readonly body: string;
  readonly created_at: string;
}

interface GiteaReview {
  readonly id: number;
  readonly user: RestUser;
  readonly state: string;
  readonly dismissed: boolean;
  readonly body: string;
  readonly submitted_at: string;
}

interface GiteaStatus {
  readonly id: number;
  readonly status: string;
  readonly context: string;
  readonly description: string;
  readonly target_url: string;
}

const VERDICTS: Readonly<Record<string, PullReview['verdict']>> = {
  REQUEST_CHANGES: 'changes',
  APPROVED: 'approval',
  COMMENT: 'comment',
};
/** The most that a server gives unless its admin has changed that. */
const PAGE_SIZE = 50;
/** Gitea cannot list pull requests by branch, so a closed one is sought among at least this many, by their last update. */
const RECENT_CLOSED = 200;

export class Gitea extends RestForge implements Forge {
  readonly #listings = new Map<string, Promise<RestPull[]>>();

  /** Pages are asked for by number: the links to them name the server's public address, which may not be ours. */
  protected async list<T>(path: string, parameters: Parameters = {}, isEnough?: (rows: T[]) => boolean): Promise<T[]> {
    const rows: T[] = [];
    for (let page = 1; !isEnough?.(rows); page++) {
      const { data, headers } = await this.send<T[] | null>('GET', path, { ...parameters, page, limit: PAGE_SIZE });
      rows.push(...(data ?? []));
      // The timeline counts only its own page, so it is read until one is empty.
      const hasMore = path.endsWith('/timeline') || rows.length < Number(headers['x-total-count']);
      if (!data?.length || !hasMore) break;
    }
    return rows;
  }

  override async mayWrite(user: string): Promise<boolean> {
    // Only an admin may ask about someone else. Anyone may list who can be assigned, which takes the right to write.
    const known = await unlessRefused(super.mayWrite(user), 403);
    return known ?? (await this.get<RestUser[]>('/assignees')).some((each) => loginOf(each) === user);
  }

  async hasLabel(name: string): Promise<boolean> {
    const labels = await this.list<{ name: string }>('/labels');
    return labels.some((label) => label.name === name) || (await this.labelled(name)).length > 0;
  }

  labelled(label: string): Promise<Issue[]> {
    return this.listLabelled(label, { type: 'issues' });
  }

  hasChangedSince(time: number): Promise<boolean> {
    return this.listsAnySince(time, { limit: 1 });
  }

  async labelling({ number }: Issue, label: string): Promise<Labelling | undefined> {
    const last = (await this.list<GiteaEvent>(`/issues/${number}/timeline`)).findLast(
      (each) => each.type === 'label' && each.body === '1' && each.label?.name.toLowerCase() === label.toLowerCase(),
    );
    return last && { id: String(last.id), by: loginOf(last.user), at: Date.parse(last.created_at) };
  }

  /** The API does not show an edit of the body, so any later change may have been one. */
  async mayBeEditedSince({ updatedAt }: Issue, time: number): Promise<boolean> {
    return updatedAt > time;
  }

  /** Calls that overlap share one listing. */
  #pulls(state: string, since = Number.POSITIVE_INFINITY): Promise<RestPull[]> {
    const key = `${state} ${since}`;
    const isEnough = (rows: RestPull[]): boolean =>
      state === 'closed' && rows.length >= RECENT_CLOSED && Date.parse(rows.at(-1)?.updated_at ?? '') < since;
    const listing =
      this.#listings.get(key) ??
      this.list('/pulls', { state, sort: 'recentupdate' }, isEnough).finally(() => this.#listings.delete(key));
    this.#listings.set(key, listing);
    return listing;
  }

  async pullFrom(branch: string, since?: number): Promise<Pull | undefined> {
    const among = (pulls: readonly RestPull[]): Pull | undefined =>
      pulls
        .map((pull) => this.pullOf(pull))
        .filter((pull) => pull.branch === branch && !pull.isFromFork)
        .sort((a, b) => b.number - a.number)[0];
    return among(await this.#pulls('open')) ?? among(await this.#pulls('closed', since));
  }

  async reviews(number: number): Promise<PullReview[]> {
    const rows = await this.list<GiteaReview>(`/pulls/${number}/reviews`);
    return rows.flatMap(({ id, user, state, dismissed, body, submitted_at }) => {
      // Gitea dismisses a review by itself when the same person gives another.
      const isRepeated = rows.some(
        (later) => later.id > id && loginOf(later.user) === loginOf(user) && later.state === state && !later.dismissed,
      );
      const verdict = dismissed && !isRepeated ? 'comment' : VERDICTS[state];
      return verdict ? { id: String(id), author: loginOf(user), verdict, body, at: Date.parse(submitted_at) } : [];
    });
  }

  async lineComments(number: number, { id }: PullReview): Promise<LineComment[]> {
    type Row = { user: RestUser; path: string; position: number; original_position: number; body: string };
    const rows = await this.get<Row[]>(`/pulls/${number}/reviews/${id}/comments`);
    return rows.map(({ user, path, position, original_position, body }) => ({
      author: loginOf(user),
      path,
      line: position || original_position || undefined,
      body,
    }));
  }

  /** A status of Gitea Actions is named "<workflow> / <job> (<event>)". Servers before 1.25 cannot list the jobs. */
  async #jobLog(commit: string, { context, target_url }: GiteaStatus): Promise<string | undefined> {
    if (!target_url.includes('/actions/runs/')) return undefined;
    type Job = { id: number; name: string; head_sha: string };
    const listed = this.get<{ jobs: Job[] }>('/actions/jobs', { status: 'failure', limit: PAGE_SIZE });
    const job = (await unlessRefused(listed, 403, 404))?.jobs.find(
      ({ name, head_sha }) => head_sha === commit && context.includes(` / ${name} (`),
    );
    return job && unlessRefused(this.get<string>(`/actions/jobs/${job.id}/logs`), 403, 404);
  }

  async failedChecks(commit: string): Promise<FailedCheck[]> {
    // The combined status has the newest of each name.
    const combined = this.get<{ statuses: GiteaStatus[] | null }>(`/commits/${commit}/status`, { limit: PAGE_SIZE });
    return ((await unlessRefused(combined, 404))?.statuses ?? [])
      .filter(({ status }) => status === 'failure' || status === 'error')
      .map((row) => ({ name: row.context, summary: row.description, log: () => this.#jobLog(commit, row) }));
  }
}
