// /adlc-init: sets a repository up, and may offer the CI workflow.

import { lstat } from '../../src/repo/files.ts';
import { at } from '../../src/repo/git-repo.ts';
import type { Host, Outcome } from '../../src/repo/host.ts';
import { passed } from '../../src/repo/host.ts';
import { WORKFLOW } from '../../src/repo/layout.ts';
import { joinLines } from '../../src/repo/text.ts';
import { requirePerson } from '../../src/repo/workspace-authority.ts';
import { init } from './init.ts';
import { sourceOfThisCopy, workflowFor } from './workflows.ts';

export async function setUpRepository({ ws, person }: Host, offersWorkflow: boolean): Promise<Outcome> {
  requirePerson(ws, 'set a repository up');
  const { scaffold: made, test } = init(ws);
  // The workflow must install adlc-pi from somewhere, so it is offered only where this copy knows its source.
  const source = offersWorkflow && !lstat(at(ws, WORKFLOW)) && sourceOfThisCopy();
  const body = `${WORKFLOW} checks every pull request's rails, tickets and ledger.`;
  if (source && (await person?.confirm('Add a GitHub workflow?', body))) made.add(WORKFLOW, workflowFor(source));
  return passed(
    joinLines(
      made.describe(),
      test && `The test command is \`${test}\`.`,
      source === undefined && 'To check pull requests too: `adlc-pi init --ci --source <git URL of adlc-pi>`.',
      offersWorkflow && 'Next: /adlc-ticket new <request>.',
    ),
  );
}
