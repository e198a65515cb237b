// The forge's repository as git sees it: fetching, pushing a ticket's branch, and the claims that keep two drivers apart.

import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import {
  AdlcError,
  AS_NOBODY,
  askGit,
  branchOf,
  fileNameOf,
  findTrunk,
  git,
  gitPath,
  listNames,
  messageOf,
  oneLine,
  parseIfJson,
  readText,
  screen,
  sha256,
  sharedPath,
  type Workspace,
  withLock,
  writeAtomic,
} from '../../repo/index.ts';
import { forgeToken } from './connect.ts';
import { type ForgeAddress, ForgeBusy } from './forge.ts';

const TIMEOUT_MS = 10 * 60_000;
const UNREACHABLE =
  /could not resolve|failed to connect|connection (refused|reset|closed)|timed out|returned error: (429|5\d\d)|HTTP (429|5\d\d)|empty reply|unexpected disconnect|was aborted/i;
const CLAIMS = 'refs/adlc/claims/';
/** A claim lasts this long unless it is renewed, so that a driver which dies frees its ticket. */
export const CLAIM_MS = 15 * 60_000;

export const onOrigin = (branch: string): string => `refs/remotes/origin/${branch}`;

interface RemoteClaim {
  readonly commit: string;
  readonly checkout?: string;
  /** Null while that checkout has work on the ticket that it has not pushed. */
  readonly until?: number | null;
}

/** Names this checkout, and says nothing of it. A copy of its folder gets another name. */
function checkoutName(ws: Workspace): string {
  const path = sharedPath(ws, 'checkout');
  return withLock(`${path}.lock`, () => {
    if (!readText(path)) writeAtomic(path, randomUUID());
    return sha256(path + readText(path)).slice(0, 16);
  });
}

export class Remote {
  /** The trunk's name. */
  readonly trunk: string;
  readonly #ws: Workspace;
  readonly #address: ForgeAddress;
  readonly #token: string;
  /** Two of these calls at once would fight over the locks of the same refs. */
  readonly #inTurn = pLimit(1);
  #claims = new Map<string, RemoteClaim>();
  #tips = new Map<string, string>();
  #ownName: string | undefined;

  constructor(ws: Workspace, address: ForgeAddress) {
    const trunk = findTrunk(ws)?.name;
    if (!trunk) throw new AdlcError('There is no trunk for a pull request. Fetch it, or set "pi.baseBranch".');
    this.trunk = trunk;
    this.#ws = ws;
    this.#address = address;
    this.#token = forgeToken(ws, address).value;
  }

  /**
   * The token is offered to the forge's address alone. The person's own helpers are left out there, since git would
   * have them store it. No hook runs, since a hook would see it too.
   */
  async #run(...args: readonly string[]): Promise<string> {
    const { origin } = new URL(this.#address.url);
    const helper = '!f() { echo username=x-access-token; echo "password=$ADLC_FORGE_TOKEN"; }; f';
    const settings = ['', helper].flatMap((value) => ['-c', `credential.${origin}.helper=${value}`]);
    const env = { ADLC_FORGE_TOKEN: this.#token, GIT_TERMINAL_PROMPT: '0', LC_ALL: 'C' };
    const run = (): Promise<string> =>
      git(this.#ws, [...settings, ...args], { env, write: {}, signal: AbortSignal.timeout(TIMEOUT_MS) });
    return this.#inTurn(run).catch((error) => {
      const said = oneLine(screen(messageOf(error).replace(/^hint:.*/gm, '')), 600);
      throw UNREACHABLE.test(said) ? new ForgeBusy(said) : new AdlcError(said);
    });
  }

  get #name(): string {
    this.#ownName ??= checkoutName(this.#ws);
    return this.#ownName;
  }

  get trunkRef(): string {
    return onOrigin(this.trunk);
  }

  /** A ticket's branch there, as last fetched. */
  tipOf(id: string): string | null {
    return this.#tips.get(onOrigin(branchOf(id))) ?? null;
  }

  /** Brings in the trunk, the tickets' branches and the claims. No branch of the person's moves. */
  async fetch(): Promise<void> {
    const branches = [this.trunk, 'adlc/*'].map((name) => `+refs/heads/${name}:${onOrigin(name)}`);
    const flags = ['--quiet', '--prune', '--no-tags', '--no-recurse-submodules', '--no-write-fetch-head'];
    await this.#run('fetch', ...flags, 'origin', ...branches, `+${CLAIMS}*:${CLAIMS}*`);
    const rowsOf = (prefix: string, format: string): string[][] =>
      Array.from(
        (askGit(this.#ws.root, ['for-each-ref', `--format=${format}`, prefix]) ?? '').matchAll(/^(\S+) (\w+) ?(.*)$/gm),
        (row) => row.slice(1),
      );
    const claims = rowsOf(CLAIMS, '%(refname:lstrip=3) %(objectname) %(contents:subject)');
    this.#claims = new Map(claims.map(([name = '', commit, text]) => [name, { ...Object(parseIfJson(text)), commit }]));
    this.#tips = new Map(
      rowsOf(onOrigin('adlc/'), '%(refname) %(objectname)').map(([ref = '', commit = '']) => [ref, commit]),
    );
  }

  /** Changes whenever a fetch would bring something, or a claim has run out. */
  async stamp(): Promise<string> {
    const refs = await this.#run('ls-remote', 'origin', `refs/heads/${this.trunk}`, 'refs/heads/adlc/*', `${CLAIMS}*`);
    const lapsed = [...this.#claims.values()].filter(({ until }) => until && until < Date.now());
    return `${refs.replace(/^\w+(?=\trefs\/adlc)/gm, '')}${lapsed.length}`;
  }

  /** It only ever adds commits, so nobody's work there is lost. */
  async push(commit: string, branch: string): Promise<void> {
    if (branch === this.trunk) throw new AdlcError(`Nothing is pushed to ${branch}, which is the trunk.`);
    // This is the work of the pre-push hook that LFS installs.
    if (listNames(gitPath(this.#ws, 'lfs/objects')).length > 0) await this.#run('lfs', 'push', 'origin', commit);
    const flags = ['--quiet', '--no-follow-tags', '--recurse-submodules=no'];
    await this.#run('push', ...flags, 'origin', `${commit}:refs/heads/${branch}`);
    await git(this.#ws, ['update-ref', onOrigin(branch), commit], { write: {} });
    this.#tips.set(onOrigin(branch), commit);
  }

  /** Why this checkout may not take the ticket, if another has it. */
  heldElsewhere(id: string): string | undefined {
    const { checkout, until } = this.#claims.get(fileNameOf(id)) ?? {};
    if (!checkout || checkout === this.#name || (until && until < Date.now())) return undefined;
    return until
      ? 'Another driver is working on it.'
      : `Another checkout has built it, and not pushed. \`git push origin :${CLAIMS}${fileNameOf(id)}\` frees it.`;
  }

  /** The tickets that this checkout has claimed, by their file names. */
  ownClaims(): string[] {
    return [...this.#claims].flatMap(([name, { checkout }]) => (checkout === this.#name ? name : []));
  }

  /** The push goes through only while the claim is as we last saw it, so of two drivers one fails. */
  async #setClaim(name: string, commit: string): Promise<void> {
    const [ref, known] = [CLAIMS + name, this.#claims.get(name)?.commit ?? ''];
    await this.#run(
      'push',
      '--quiet',
      '--no-follow-tags',
      `--force-with-lease=${ref}:${known}`,
      'origin',
      `${commit}:${ref}`,
    );
  }

  /** Takes a ticket, or renews the claim on it. Throws if another driver has it. */
  async claim(id: string, until: number | null): Promise<void> {
    const requireFree = (): void => {
      const why = this.heldElsewhere(id);
      if (why) throw new AdlcError(why);
    };
    await this.fetch();
    requireFree();
    const fields = { checkout: this.#name, until };
    const tree = (await git(this.#ws, ['mktree'], { write: {} })).trim();
    const made = await git(this.#ws, [...AS_NOBODY, 'commit-tree', tree], { input: JSON.stringify(fields), write: {} });
    const refusal = await this.#setClaim(fileNameOf(id), made.trim()).catch((error: Error) => error);
    // The driver that had it until a moment ago may have pushed its work since.
    await this.fetch();
    requireFree();
    if (refusal) throw refusal;
  }

  async release(name: string): Promise<void> {
    if (!this.ownClaims().includes(name)) return;
    await this.#setClaim(name, '');
    this.#claims.delete(name);
  }
}
