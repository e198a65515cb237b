// The same review, for the GitHub Copilot CLI.
import { requireText } from '../base/files.ts';
import { packagePath } from '../base/package.ts';
import { readCharter } from '../review/child.ts';
import { LENSES } from '../workspace/settings.ts';
import type { Scaffold } from './init.ts';

export function addCopilotReview(scaffold: Scaffold): void {
  for (const role of [...LENSES, 'verifier']) {
    const name = `adlc-prosecutor-${role}`;
    const charter = readCharter(name);
    const description = charter.split('\n\n')[1]?.replace(/\s+/g, ' ').trim();
    const frontMatter = [
      '---',
      `name: ${name}`,
      `description: ${JSON.stringify(description)}`,
      'tools: ["read", "search"]',
      '---',
    ];
    scaffold.add(`.github/agents/${name}.agent.md`, `${frontMatter.join('\n')}\n\n${charter}`);
  }
  scaffold.add(
    '.github/skills/adlc-prosecute/SKILL.md',
    requireText(packagePath('skills', 'copilot', 'adlc-prosecute.md')),
  );
}
