// What `doctor` says of the forge: its address, the token's rights and the label.

import { connectForge, type Forge, forgeAddress } from '../../src/flow/index.ts';
import {
  askGit,
  attempt,
  CONFIG,
  findTrunk,
  isBadInput,
  messageOf,
  oneLine,
  settingsOrDefaults,
  type Workspace,
} from '../../src/repo/index.ts';
import { type Diagnosis, error, ok, warning } from './doctor.ts';

type Named = Diagnosis & { name: string };

const USUAL_LABEL = 'adlc';
const RIGHTS =
  'Give it the right to write contents, issues and pull requests, and to read checks and actions (on Gitea, write:repository and write:issue).';

async function diagnoseToken(forge: Forge): Promise<Diagnosis> {
  const { mayPush, scopes } = await forge.access();
  if (mayPush === false) return error('may read the repository, but not write to it', RIGHTS);
  if (scopes && !scopes.includes('repo') && !scopes.includes('public_repo'))
    return error('lacks the scope "repo"', 'Add that scope to it.');
  // A token may be narrower than its account. The forge tells that only by refusing, so each thing is read once.
  await forge.hasChangedSince(Date.now());
  await forge.pullFrom('adlc/doctor');
  return ok(`reads issues and pull requests${mayPush ? ', and its account may write' : '; no write was tried'}`);
}

async function diagnoseLabel(forge: Forge, given: string | undefined): Promise<Diagnosis> {
  const label = given ?? USUAL_LABEL;
  if (await forge.hasLabel(label)) return ok(`"${oneLine(label)}" exists`);
  return (given ? error : warning)(`there is no label "${oneLine(label)}"`, 'Create it, or name yours with --label.');
}

/** An issue's ticket starts from the remote's trunk. */
function diagnoseTrunk(ws: Workspace): Named[] {
  const trunk = `origin/${findTrunk(ws)?.name}`;
  if (askGit(ws.root, ['cat-file', '-e', `${trunk}:${CONFIG}`]) !== undefined) return [];
  return [{ name: 'forge trunk', ...warning(`${trunk} has no ${CONFIG}`, 'Commit .adlc/, and push or merge that.') }];
}

/** A forge that is only found from `origin` is not asked, unless a label is named. */
export async function diagnoseForge(ws: Workspace, label?: string): Promise<Named[]> {
  const { value: address } = attempt(() => forgeAddress(ws));
  const { kind, url } = settingsOrDefaults(ws).forge;
  const place = address && `${address.url}/${address.owner}/${address.repo} (${address.kind})`;
  if (!kind && !url && label === undefined)
    return [{ name: 'forge', ...ok(place ? `${place}; not asked without --label <name>` : 'none is set') }];
  const found: Named[] = place ? [{ name: 'forge', ...ok(place) }] : [];
  try {
    const forge = await connectForge(ws);
    found.push({ name: 'forge token', ...(await diagnoseToken(forge)) });
    found.push(...diagnoseTrunk(ws));
    found.push({ name: 'forge label', ...(await diagnoseLabel(forge, label)) });
  } catch (cause) {
    if (!isBadInput(cause)) throw cause;
    const fix = place ? `Check the address and the token. ${RIGHTS}` : `Correct "pi.forge" in ${CONFIG}, or "origin".`;
    found.push({ name: place ? 'forge token' : 'forge', ...error(messageOf(cause), fix) });
  }
  return found;
}
