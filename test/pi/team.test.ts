// A session beside a commit hook, and beside a second pi.
import { chmodSync } from 'node:fs';
import { expect, it } from 'vitest';
import { adopted, fails, Pi, passes, workspace } from '../support.ts';

const HOOK = `#!/bin/sh
node -e 'for (const file of process.argv.slice(1)) fs.writeFileSync(file, JSON.stringify(JSON.parse(fs.readFileSync(file)), null, 8))' .adlc/*.json
git add -u
`;

it('the model commits through a hook that indents our JSON, and still cannot change a value', async () => {
  const project = adopted().write({ '.git/hooks/pre-commit': HOOK });
  chmodSync(project.path('.git/hooks/pre-commit'), 0o755);
  const pi = await Pi.start(project);
  passes(await pi.write('lib/next.js', ''));
  passes(await pi.use('bash', { command: 'git add -A && git commit -qm Next' }));
  const indented = project.read('.adlc/tickets.json');
  expect(indented).toMatch(/^\{\n {8}"/);
  expect(project.git('status', '--porcelain')).toBe('');
  project.write({ '.git/hooks/pre-commit': `#!/bin/sh\nsed -i.bak s/Shout/Other/ .adlc/tickets.json\n` });
  fails(await pi.use('bash', { command: 'git commit -qm Again --allow-empty' }));
  expect(project.read('.adlc/tickets.json')).toBe(indented);
});

it('a pi that a model started is denied alone when its context fills', async () => {
  const project = adopted();
  const parent = await Pi.start(project);
  passes(await parent.write('lib/first.js', ''));
  const child = await Pi.start(project, { env: { ADLC_PI_MODEL_CALL: workspace(project).local } });
  child.model.percent = 65;
  expect(fails(await child.write('lib/child.js', ''))).toContain('too full');
  passes(await parent.write('lib/next.js', ''));
});
