// Findings that recur become lessons.

import { listDir, lstat, readText, writeAtomic } from '../base/files.ts';
import { byUnits, canonical, sha256 } from '../base/hash.ts';
import { pretty } from '../base/json.ts';
import { joinLines, oneLine, slugify, splitLines } from '../base/text.ts';
import { at } from '../git/repo.ts';
import { LESSONS } from '../workspace/layout.ts';
import type { Workspace } from '../workspace/workspace.ts';
import { clusterIndices } from './clusters.ts';
import { type RecordedFinding, readFindingsFile } from './findings-file.ts';

export const QUESTIONS = 'interrogation-template.md';
const SUFFIXES = { lint: '.lint.json', skill: '.SKILL.md', 'spec-gap': QUESTIONS } as const;
const LINT_WORD = /\b(todo|fixme|hack|noqa|suppress|eslint-(disable|enable))\b/i;
const LITERAL = /"([^"]{1,80})"|(?<!\w)'([^']{1,80})'|`([^`]{1,80})`/;

export interface Cluster {
  readonly id: string;
  readonly members: readonly string[];
  readonly name: string;
  readonly size: number;
  readonly route: keyof typeof SUFFIXES;
  readonly destination: string;
  readonly sample: string;
  readonly indices: readonly number[];
}

export interface Foundry {
  readonly findings: readonly RecordedFinding[];
  readonly skippedMalformed: number;
  readonly skippedKilled: number;
  readonly clusters: readonly Cluster[];
  readonly unbanked: readonly Cluster[];
}

const hashOf = (finding: RecordedFinding): string => sha256(canonical(finding));
const shortHashOf = (finding: RecordedFinding): string => hashOf(finding).slice(0, 12);
const membersOf = (cluster: Pick<Cluster, 'indices'>, all: readonly RecordedFinding[]): RecordedFinding[] =>
  cluster.indices.flatMap((index) => all[index] ?? []);

function clusterFindings(findings: readonly RecordedFinding[], least: number): number[][] {
  const descriptions = findings.map(({ desc }) => desc);
  return clusterIndices(descriptions, least);
}

function lintPattern(findings: readonly RecordedFinding[]): string | undefined {
  const texts = findings.flatMap(({ desc, evidence }) => [desc, String(evidence ?? '')]);
  return texts.map((text) => LITERAL.exec(text)?.slice(1).find(Boolean) ?? LINT_WORD.exec(text)?.[0]).find(Boolean);
}

function clusterOf(indices: readonly number[], all: readonly RecordedFinding[], folder: string): Cluster {
  const findings = membersOf({ indices }, all);
  const [earliest] = findings
    .map((finding) => ({ ts: String(finding.ts ?? ''), hash: hashOf(finding) }))
    .sort((a, b) => byUnits(a.ts, b.ts) || byUnits(a.hash, b.hash));
  const id = sha256(`adlc-cluster-v2\n${earliest?.hash}`).slice(0, 16);
  const sample = findings[0]?.desc ?? '';
  const name = slugify(sample, 50) || id;
  const isConvention = findings.some(({ category }) =>
    ['convention', 'pattern', 'architecture', 'style'].includes(String(category)),
  );
  const route = lintPattern(findings) ? 'lint' : isConvention ? 'skill' : 'spec-gap';
  const destination = `${folder}/${route === 'spec-gap' ? '' : name}${SUFFIXES[route]}`;
  const members = findings.map(shortHashOf).sort();
  return { id, members, name, size: findings.length, route, destination, sample, indices };
}

/** Lists the lessons of one kind. A lint or a skill is a whole file, and a spec gap is one line of the template. */
export function lessonsOf(ws: Workspace, folder: string, route: Cluster['route']): { name: string; text: string }[] {
  const files = listDir(at(ws, folder)).filter((entry) => entry.isFile() && entry.name.endsWith(SUFFIXES[route]));
  return files.flatMap(({ name }) => {
    const text = readText(at(ws, `${folder}/${name}`), `${folder}/${name}`) ?? '';
    return (route === 'spec-gap' ? splitLines(text) : [text])
      .filter((part) => part.trim() !== '')
      .map((part) => ({ name, text: part }));
  });
}

function isBanked(
  cluster: Cluster,
  findings: readonly RecordedFinding[],
  lessons: readonly { name: string; text: string }[],
  least: number,
): boolean {
  const namesIt = ({ name, text }: { name: string; text: string }): boolean =>
    name === `${cluster.name}${SUFFIXES[cluster.route]}` ||
    text.includes(`cluster-id: ${cluster.id}`) ||
    text.includes(`cluster: ${cluster.name}`);
  if (lessons.some((lesson) => !/cluster-members:|"members"/.test(lesson.text) && namesIt(lesson))) return true;
  const covered = new Set(lessons.flatMap(({ text }) => text.match(/\b[0-9a-f]{12}\b/g) ?? []));
  const uncovered = findings.filter((finding) => !covered.has(shortHashOf(finding)));
  return uncovered.length < findings.length && clusterFindings(uncovered, least).length === 0;
}

export function foundLessons(ws: Workspace, least = 2, folder: string = LESSONS): Foundry {
  const read = readFindingsFile(ws);
  const clusters = clusterFindings(read.findings, least).map((indices) => clusterOf(indices, read.findings, folder));
  const lessons = {
    lint: lessonsOf(ws, folder, 'lint'),
    skill: lessonsOf(ws, folder, 'skill'),
    'spec-gap': lessonsOf(ws, folder, 'spec-gap'),
  };
  const unbanked = clusters.filter(
    (cluster) => !isBanked(cluster, membersOf(cluster, read.findings), lessons[cluster.route], least),
  );
  return { ...read, clusters, unbanked };
}

export const describeCluster = ({ sample, size }: Cluster): string => `"${oneLine(sample)}" (${size} findings)`;

function lessonText(cluster: Cluster, findings: readonly RecordedFinding[]): string {
  const { id, members, name, route } = cluster;
  const sample = oneLine(cluster.sample, 600);
  if (route === 'lint') {
    const pattern = lintPattern(findings)?.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&');
    return pretty({ id, members, name, pattern, paths: ['**'], message: sample });
  }
  const identity = [`cluster-id: ${id}`, `cluster-members: ${members.join(' ')}`];
  if (route === 'spec-gap') {
    return `- [ ] **[${oneLine(String(findings[0]?.category ?? 'prosecution'))}]** ${sample} *(cluster: ${name}, ${identity.join(', ')})*\n`;
  }
  const seen = findings.map(({ file, line, desc }) => `- ${oneLine(`${file}:${line} ${desc}`, 700)}`);
  const frontMatter = joinLines('---', `name: ${name}`, `description: ${JSON.stringify(sample)}`, ...identity, '---');
  return `${frontMatter}\n\nDo not repeat this: ${sample}\n\nReviews found it here:\n${seen.join('\n')}\n`;
}

/** Writes a lesson for each cluster that lacks one. It never overwrites a lesson, which someone may have edited. */
export function bankLessons(ws: Workspace, { unbanked, findings }: Foundry): string[] {
  return unbanked.map((cluster) => {
    const text = lessonText(cluster, membersOf(cluster, findings));
    const { destination, route } = cluster;
    if (route === 'spec-gap') {
      const questions =
        readText(at(ws, destination), destination) ??
        '# Questions for every spec\n\nEach comes from a fault that reviews found more than once.\n\n';
      writeAtomic(at(ws, destination), questions.replace(/[^\n]$/, '$&\n') + text);
      return destination;
    }
    const path = lstat(at(ws, destination))
      ? `${destination.slice(0, -SUFFIXES[route].length)}-${sha256(text).slice(0, 6)}${SUFFIXES[route]}`
      : destination;
    writeAtomic(at(ws, path), text);
    return path;
  });
}
