// What the REST APIs of GitHub and Gitea share: the client, its failures, and the calls that are the same on both.

import { Octokit } from '@octokit/core';
import { AdlcError, oneLine, packageVersion } from '../../repo/index.ts';
import {
  type ForgeAccess,
  type ForgeAddress,
  ForgeBusy,
  type ForgeComment,
  type Issue,
  type Pull,
  type PullText,
} from './forge.ts';

const TIMEOUT_MS = 60_000;
/** GitHub asks for a minute's pause after a secondary rate limit that names none. */
const SECONDARY_LIMIT_MS = 60_000;

export type Parameters = Readonly<Record<string, unknown>>;
type Headers = Readonly<Record<string, string | number | undefined>>;
/** An account that was deleted is null. */
export type RestUser = { readonly login: string; readonly type?: string } | null | undefined;

export interface RestIssue {
  readonly number: number;
  readonly title: string;
  readonly body?: string | null;
  readonly user: RestUser;
  readonly html_url: string;
  readonly labels: readonly (string | { readonly name?: string })[];
  readonly state: string;
  readonly pull_request?: unknown;
  readonly updated_at: string;
}

export interface RestPull extends Omit<RestIssue, 'labels'> {
  readonly merged_at: string | null;
  readonly merged_by?: RestUser;
  readonly head: { ref: string; label: string; sha: string; repo: { id: number | bigint } | null };
  readonly base: { ref: string; repo: { id: number | bigint } | null };
}

interface RestComment {
  readonly id: number;
  readonly user: RestUser;
  readonly body?: string;
  readonly created_at: string;
}

export interface RestReply<T> {
  readonly data: T;
  readonly headers: Headers;
}

/** The forge said no. */
export class ForgeRefusal extends AdlcError {
  readonly status: number;

  constructor(message: string, status: number) {
    super(message);
    this.status = status;
  }
}

export const loginOf = (user: RestUser): string => user?.login ?? '';

export const issueOf = (issue: RestIssue): Issue => ({
  number: issue.number,
  title: issue.title,
  body: issue.body ?? '',
  author: loginOf(issue.user),
  url: issue.html_url,
  labels: issue.labels.map((label) => (typeof label === 'string' ? label : (label.name ?? ''))),
  isOpen: issue.state === 'open',
  isPull: Boolean(issue.pull_request),
  updatedAt: Date.parse(issue.updated_at),
});

/** For a call whose refusal with one of these statuses is an answer. */
export const unlessRefused = <T>(call: Promise<T>, ...statuses: readonly number[]): Promise<T | undefined> =>
  call.catch((error) =>
    error instanceof ForgeRefusal && statuses.includes(error.status) ? undefined : Promise.reject(error),
  );

/** When a reply asks for a pause, the time at which it ends by our clock. */
function pauseIn(status: number, headers: Headers, said: string): number | undefined {
  if (![403, 429, 503].includes(status)) return undefined;
  const { 'retry-after': after, 'x-ratelimit-remaining': left, 'x-ratelimit-reset': reset } = headers;
  const fromNow = (time: number): number => Date.now() + time - (Date.parse(String(headers.date)) || Date.now());
  if (after !== undefined)
    return /^\d+$/.test(String(after)) ? Date.now() + Number(after) * 1000 : fromNow(Date.parse(String(after)));
  if (String(left) === '0' && reset) return fromNow(Number(reset) * 1000);
  return status === 429 || /rate limit/i.test(said) ? Date.now() + SECONDARY_LIMIT_MS : undefined;
}

export abstract class RestForge {
  readonly address: ForgeAddress;
  time = 0;
  protected readonly octokit: Octokit;
  readonly #tokenName: string;

  constructor(address: ForgeAddress, baseUrl: string, token: { readonly name: string; readonly value: string }) {
    this.address = address;
    this.#tokenName = token.name;
    const quiet = (): void => {};
    const log = { debug: quiet, info: quiet, warn: quiet, error: quiet };
    this.octokit = new Octokit({ auth: token.value, baseUrl, userAgent: `adlc-pi/${packageVersion()}`, log });
    this.octokit.hook.wrap('request', async (send, options) => {
      options.request = { ...options.request, signal: AbortSignal.timeout(TIMEOUT_MS) };
      try {
        const reply = await send(options);
        this.time = Date.parse(reply.headers.date ?? '') || Date.now();
        return reply;
      } catch (error) {
        throw this.#explain(error as Error, `${options.method} ${options.url}`);
      }
    });
  }

  #explain(error: Error & { response?: RestReply<unknown> & { status: number } }, call: string): AdlcError {
    const { url, owner, repo } = this.address;
    const said = oneLine(error.message);
    if (!error.response) return new ForgeBusy(`${url} cannot be reached: ${said}`);
    const { status, headers } = error.response;
    const until = pauseIn(status, headers, said);
    if (until) return new ForgeBusy(`${url} has asked for a pause (${status}).`, until);
    if (status >= 500) return new ForgeBusy(`${url} is down (${status}).`);
    const needs = headers['x-accepted-github-permissions'] ?? headers['x-accepted-oauth-scopes'];
    const causes: Readonly<Record<number, string>> = {
      401: `${url} refused the token of ${this.#tokenName}. It may have expired.`,
      403: `The token of ${this.#tokenName} may not do this in ${owner}/${repo}: ${said}${needs ? ` (it needs ${needs})` : ''}`,
      404: `${url} did not find ${call.replace(/^\w+ /, '')}, or the token of ${this.#tokenName} cannot see it.`,
    };
    return new ForgeRefusal(causes[status] ?? `${url} refused ${call} (${status}): ${said}`, status);
  }

  /** `path` follows the repository's own. */
  protected urlOf(path: string): string {
    return `/repos/${encodeURIComponent(this.address.owner)}/${encodeURIComponent(this.address.repo)}${path}`;
  }

  protected send<T>(method: string, path: string, parameters: Parameters = {}): Promise<RestReply<T>> {
    return this.octokit.request<T>({ ...parameters, method, url: this.urlOf(path) });
  }

  protected async get<T>(path: string, parameters?: Parameters): Promise<T> {
    return (await this.send<T>('GET', path, parameters)).data;
  }

  /** Every page of a list. */
  protected abstract list<T>(path: string, parameters?: Parameters): Promise<T[]>;

  protected pullOf(pull: RestPull): Pull {
    const { head, base } = pull;
    return {
      number: pull.number,
      url: pull.html_url,
      title: pull.title,
      body: pull.body ?? '',
      state: pull.merged_at ? 'merged' : pull.state === 'open' ? 'open' : 'closed',
      // Once the branch is deleted, Gitea keeps its name only in the label.
      branch: head.ref.startsWith('refs/pull/') ? head.label : head.ref,
      head: head.sha,
      base: base.ref,
      isFromFork: head.repo?.id !== base.repo?.id,
      updatedAt: Date.parse(pull.updated_at),
      mergedBy: pull.merged_by?.login,
    };
  }

  async access(): Promise<ForgeAccess> {
    const { data, headers } = await this.send<{ permissions?: Record<string, boolean> }>('GET', '');
    const scopes = headers['x-oauth-scopes'];
    return {
      mayPush: data.permissions?.pull ? data.permissions.push : undefined,
      scopes: scopes === undefined ? undefined : String(scopes).split(/,\s*/),
    };
  }

  async mayWrite(user: string): Promise<boolean> {
    if (user === '') return false;
    const path = `/collaborators/${encodeURIComponent(user)}/permission`;
    const found = await unlessRefused(this.get<{ permission: string }>(path), 404);
    return ['write', 'admin', 'owner'].includes(found?.permission ?? '');
  }

  async issue(number: number): Promise<Issue> {
    return issueOf(await this.get(`/issues/${number}`));
  }

  protected async listLabelled(label: string, parameters: Parameters): Promise<Issue[]> {
    const rows = await this.list<RestIssue>('/issues', { ...parameters, state: 'open', labels: label });
    // Gitea ignores a label that does not exist, and lists every issue. One may also move between pages as we read.
    const isWanted = ({ isPull, labels }: Issue): boolean =>
      !isPull && labels.some((name) => name.toLowerCase() === label.toLowerCase());
    const byNumber = new Map(rows.map((row) => [row.number, issueOf(row)]));
    return [...byNumber.values()].filter(isWanted).sort((a, b) => a.number - b.number);
  }

  protected async listsAnySince(time: number, parameters: Parameters): Promise<boolean> {
    const since = new Date(time).toISOString().replace(/\.\d+/, '');
    return (await this.get<unknown[]>('/issues', { ...parameters, state: 'all', since })).length > 0;
  }

  async comments(number: number): Promise<ForgeComment[]> {
    return (await this.list<RestComment>(`/issues/${number}/comments`)).map(({ id, user, body = '', created_at }) => ({
      id: String(id),
      author: loginOf(user),
      isByApp: user?.type === 'Bot',
      body,
      at: Date.parse(created_at),
    }));
  }

  async comment(number: number, body: string): Promise<void> {
    await this.send('POST', `/issues/${number}/comments`, { body });
  }

  async pull(number: number): Promise<Pull> {
    return this.pullOf(await this.get(`/pulls/${number}`));
  }

  async openPull(branch: string, { title, body, base }: PullText): Promise<Pull> {
    return this.pullOf((await this.send<RestPull>('POST', '/pulls', { title, body, base, head: branch })).data);
  }

  async updatePull(number: number, text: Partial<PullText>): Promise<void> {
    await this.send('PATCH', `/pulls/${number}`, text);
  }
}
