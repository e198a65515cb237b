// Finds a project's forge and the token for it. Nothing here makes a request.

import { spawnSync } from 'cross-spawn';
import { AdlcError, addSecret, askGit, CONFIG, loadSettings, type Workspace } from '../../repo/index.ts';
import type { Forge, ForgeAddress } from './forge.ts';

const KNOWN_HOSTS: readonly (readonly [RegExp, ForgeAddress['kind']])[] = [
  [/^(api\.)?github\.com$|\.ghe\.com$/, 'github'],
  [/^(codeberg\.org|gitea\.com)$/, 'gitea'],
];

/** The address of a remote's web page, from any of the ways to write its URL. It has no user or password. */
export function webAddressOf(remote: string): URL | undefined {
  const url = URL.parse(remote.replace(/^git\+/, '').replace(/^([\w.-]+@)?([\w.-]{2,}):(?!\/\/)\/?/, 'ssh://$2/'));
  if (!url || !/^(https?|ssh|git):$/.test(url.protocol)) return undefined;
  const site = url.protocol.startsWith('http') ? url.origin : `https://${url.hostname.replace(/^ssh\./, '')}`;
  return new URL(site + url.pathname + url.hash);
}

/** The setting `forge`, completed from `origin`. Undefined where neither names one. */
export function forgeAddress(ws: Workspace): ForgeAddress | undefined {
  const { forge } = loadSettings(ws);
  const origin = askGit(ws.root, ['config', 'remote.origin.url']) ?? '';
  const web = webAddressOf(origin);
  const site = forge.url ? URL.parse(forge.url) : web;
  const kind = forge.kind ?? KNOWN_HOSTS.find(([host]) => host.test(site?.hostname ?? ''))?.[1];
  if (!kind) return undefined;
  const [, folder = '', owner, repo] =
    /^(.*)[/\\]([\w.-]+)[/\\]([\w.-]+?)(\.git)?\/?$/.exec(web?.pathname ?? origin) ?? [];
  if (!owner || !repo) throw new AdlcError('The remote "origin" must be the repository on the forge.');
  if (!site) throw new AdlcError(`The forge's address cannot be told from "origin". Set "pi.forge.url" in ${CONFIG}.`);
  // People give the API's address as often as the site's.
  const path = forge.url ? site.pathname.replace(/(\/api\/v\d)?\/*$/, '') : folder;
  return { kind, url: site.origin.replace(/\/\/api\.(?=github\.com$|.*\.ghe\.com$)/, '//') + path, owner, repo };
}

export function requireForgeAddress(ws: Workspace): ForgeAddress {
  const address = forgeAddress(ws);
  if (address) return address;
  throw new AdlcError(
    `No forge is known here. In ${CONFIG}, set "pi.forge" to {"kind": "github"}, or to {"kind": "gitea"} for Gitea and Forgejo.`,
  );
}

export interface ForgeToken {
  /** Where it came from. */
  readonly name: string;
  readonly value: string;
}

export function forgeToken({ env }: Workspace, { kind, url }: ForgeAddress): ForgeToken {
  const fromGh = (): string | undefined =>
    spawnSync('gh', ['auth', 'token', '--hostname', new URL(url).host], { encoding: 'utf8', env }).stdout;
  const name = (kind === 'github' ? ['GH_TOKEN', 'GITHUB_TOKEN'] : ['GITEA_TOKEN']).find((each) => env[each]?.trim());
  const value = (name ? env[name] : kind === 'github' ? fromGh() : undefined)?.trim();
  if (!value)
    throw new AdlcError(
      `There is no token for ${url}. ${kind === 'github' ? 'Set GH_TOKEN, or run `gh auth login`.' : 'Set GITEA_TOKEN.'}`,
    );
  addSecret(value, name ?? 'GH_TOKEN');
  return { name: name ?? '`gh auth token`', value };
}

/** The client is loaded only here, since most commands never need it. */
export async function connectForge(ws: Workspace): Promise<Forge> {
  const address = requireForgeAddress(ws);
  const token = forgeToken(ws, address);
  if (address.kind === 'gitea') return new (await import('./gitea.ts')).Gitea(address, `${address.url}/api/v1`, token);
  const { GitHub, apiOf } = await import('./github.ts');
  return new GitHub(address, apiOf(address), token);
}

/** The number in `#12`, or in the address of an issue of this repository. Undefined for any other text. */
export function issueNumberIn(ws: Workspace, text: string): number | undefined {
  const [, page, number] = /^(?:#|(https?:\/\/\S+)\/issues\/)(\d{1,9})\/?(?:[?#]\S*)?$/.exec(text.trim()) ?? [];
  if (number === undefined) return undefined;
  if (page === undefined) return Number(number);
  const { url, owner, repo } = requireForgeAddress(ws);
  const own = `${url}/${owner}/${repo}`;
  if (page.toLowerCase() !== own.toLowerCase()) throw new AdlcError(`Only the issues of ${own} can be taken.`);
  return Number(number);
}
