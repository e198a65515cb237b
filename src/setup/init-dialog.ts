// /adlc-init: sets a repository up, and may offer the CI workflow.

import { lstat } from '../base/files.ts';
import { joinLines } from '../base/text.ts';
import { at } from '../git/repo.ts';
import { requirePerson } from '../workspace/authority.ts';
import type { Host, Outcome } from '../workspace/host.ts';
import { passed } from '../workspace/host.ts';
import { WORKFLOW } from '../workspace/layout.ts';
import { init } from './init.ts';
import { sourceOfThisCopy, workflowFor } from './workflow.ts';

export async function setUpRepository({ ws, person }: Host, offersWorkflow: boolean): Promise<Outcome> {
  requirePerson(ws, 'set a repository up');
  const { scaffold: made, test } = init(ws);
  const asks = offersWorkflow && !lstat(at(ws, WORKFLOW));
  if (
    asks &&
    (await person?.confirm(
      'Add a GitHub workflow?',
      `${WORKFLOW} checks every pull request's rails, tickets and ledger.`,
    ))
  ) {
    const source =
      sourceOfThisCopy() ??
      (await person?.write('Where can CI install adlc-pi from? For example git+https://…#<commit>'));
    if (source?.trim()) made.add(WORKFLOW, workflowFor(source));
    else
      made.warnings.push('No workflow was added: it needs a source. `adlc-pi init --ci --source <url>` adds it later.');
  }
  return passed(
    joinLines(
      made.describe(),
      test && `The test command is \`${test}\`.`,
      offersWorkflow && 'Next: /adlc-ticket new <request>.',
    ),
  );
}
