// Writes the reviewers' instructions as agents and a skill for the GitHub Copilot CLI.
import { requireText } from '../../src/repo/files.ts';
import { packagePath } from '../../src/repo/package.ts';
import { LENSES } from '../../src/repo/settings.ts';
import { readCharter } from '../../src/review/child.ts';
import type { Scaffold } from './init.ts';

export function addCopilotReview(scaffold: Scaffold): void {
  for (const role of [...LENSES, 'verifier']) {
    const name = `adlc-prosecutor-${role}`;
    const charter = readCharter(name);
    const description = charter.split('\n\n')[1]?.replace(/\s+/g, ' ').trim();
    const frontMatter = `name: ${name}\ndescription: ${JSON.stringify(description)}\ntools: ["read", "search"]`;
    scaffold.add(`.github/agents/${name}.agent.md`, `---\n${frontMatter}\n---\n\n${charter}`);
  }
  const skill = requireText(packagePath('skills', 'copilot', 'adlc-prosecute.md'));
  scaffold.add('.github/skills/adlc-prosecute/SKILL.md', skill);
}
