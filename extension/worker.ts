// A pi that `adlc-pi work` has started. No person is there, whatever pi says about its UI.

import { type ExtensionAPI, getAgentDir, ProjectTrustStore } from '@earendil-works/pi-coding-agent';

/** The worktree is trusted exactly as the checkout that it came from. */
export function registerWorker(pi: ExtensionAPI, checkout: string): void {
  pi.on('project_trust', () => {
    const saved = new ProjectTrustStore(getAgentDir()).get(checkout);
    return { trusted: saved === null ? 'undecided' : saved ? 'yes' : 'no' };
  });
}
