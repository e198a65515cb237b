// Making lessons from recurring findings, and from the person's rejections.

import {
  at,
  bullets,
  byUnits,
  canonical,
  catching,
  fileNameOf,
  isBadInput,
  joinLines,
  LENS_NOTES,
  LESSONS,
  listDir,
  listNames,
  lstat,
  oneLine,
  readText,
  screen,
  screenFile,
  sha256,
  slugify,
  splitLines,
  type Workspace,
  writeAtomic,
} from '../repo/index.ts';
import { activePointer, entriesOf, readSoundLedger, STEP, type Step } from '../ticket/index.ts';
import { clusterIndices, type RecordedFinding, readFindingsFile } from './findings-file.ts';

/** A skill is a file of its own. A spec gap is one line in the list of questions. */
const SUFFIXES = { skill: '.SKILL.md', 'spec-gap': 'interrogation-template.md' } as const;
const CONVENTIONS = ['convention', 'pattern', 'architecture', 'style'];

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

export interface ClusteredFindings {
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

function groupSimilar(findings: readonly RecordedFinding[], least: number): number[][] {
  const descriptions = findings.map(({ desc }) => desc);
  return clusterIndices(descriptions, least);
}

/** A lesson that is banked during a ticket goes into a file of that ticket's, which no other branch adds or changes. */
function clusterOf(
  indices: readonly number[],
  all: readonly RecordedFinding[],
  folder: string,
  ticket?: string,
): Cluster {
  const findings = membersOf({ indices }, all);
  const [earliest] = findings
    .map((finding) => ({ ts: String(finding.ts ?? ''), hash: hashOf(finding) }))
    .sort((a, b) => byUnits(a.ts, b.ts) || byUnits(a.hash, b.hash));
  const id = sha256(`adlc-cluster-v2\n${earliest?.hash}`).slice(0, 16);
  const sample = screen(findings[0]?.desc ?? '');
  const name = slugify(sample, 50) || id;
  const route = findings.some(({ category }) => CONVENTIONS.includes(String(category))) ? 'skill' : 'spec-gap';
  const owner = ticket === undefined ? '' : `${fileNameOf(ticket)}.`;
  const destination = `${folder}/${owner}${route === 'spec-gap' ? '' : name}${SUFFIXES[route]}`;
  const members = findings.map(shortHashOf).sort();
  return { id, members, name, size: findings.length, route, destination, sample, indices };
}

interface Lesson {
  /** The file's name without its extensions. */
  readonly name: string;
  readonly text: string;
}

/** Every Markdown or JSON file in the folder counts, whoever wrote it. */
function readLessons(ws: Workspace, folder: string): Lesson[] {
  const files = listDir(at(ws, folder)).filter((entry) => entry.isFile() && /\.(md|json)$/.test(entry.name));
  return files.flatMap(({ name }) => {
    const text = readText(at(ws, `${folder}/${name}`), `${folder}/${name}`) ?? '';
    return (name.endsWith(SUFFIXES['spec-gap']) ? splitLines(text) : [text])
      .filter((part) => part.trim() !== '')
      .map((part) => ({ name: name.replace(/\..*/, ''), text: part }));
  });
}

/** A lesson that lists its findings covers only those. One that lists none covers the cluster that it names. */
function isBanked(
  cluster: Cluster,
  findings: readonly RecordedFinding[],
  lessons: readonly Lesson[],
  least: number,
): boolean {
  const namesIt = ({ name, text }: Lesson): boolean =>
    `.${name}`.endsWith(`.${cluster.name}`) ||
    text.includes(`cluster-id: ${cluster.id}`) ||
    text.includes(`cluster: ${cluster.name}`);
  if (lessons.some((lesson) => !/cluster-members:|"members"/.test(lesson.text) && namesIt(lesson))) return true;
  const covered = new Set(lessons.flatMap(({ text }) => text.match(/\b[0-9a-f]{12}\b/g) ?? []));
  const uncovered = findings.filter((finding) => !covered.has(shortHashOf(finding)));
  return uncovered.length < findings.length && groupSimilar(uncovered, least).length === 0;
}

export function clusterFindings(ws: Workspace, least = 2, folder: string = LESSONS): ClusteredFindings {
  const read = readFindingsFile(ws);
  const ticket = catching(isBadInput, () => activePointer(ws))?.id;
  const clusters = groupSimilar(read.findings, least).map((indices) =>
    clusterOf(indices, read.findings, folder, ticket),
  );
  const lessons = readLessons(ws, folder);
  const unbanked = clusters.filter((cluster) => !isBanked(cluster, membersOf(cluster, read.findings), lessons, least));
  return { ...read, clusters, unbanked };
}

export const describeCluster = ({ sample, size }: Cluster): string => `"${oneLine(sample)}" (${size} findings)`;

function lessonText(cluster: Cluster, findings: readonly RecordedFinding[]): string {
  const { id, members, name, route } = cluster;
  const sample = oneLine(cluster.sample, 600);
  const identity = [`cluster-id: ${id}`, `cluster-members: ${members.join(' ')}`];
  if (route === 'spec-gap') {
    return `- [ ] **[${oneLine(String(findings[0]?.category ?? 'prosecution'))}]** ${sample} *(cluster: ${name}, ${identity.join(', ')})*\n`;
  }
  const seen = findings.map(({ file, line, desc }) => `- ${oneLine(`${file}:${line} ${desc}`, 700)}`);
  const frontMatter = joinLines('---', `name: ${name}`, `description: ${JSON.stringify(sample)}`, ...identity, '---');
  return `${frontMatter}\n\nDo not repeat this: ${sample}\n\nReviews found it here:\n${seen.join('\n')}\n`;
}

/** Writes a lesson for each cluster that lacks one. It never overwrites a lesson, which someone may have edited. */
export function bankLessons(ws: Workspace, { unbanked, findings }: ClusteredFindings): string[] {
  return unbanked.map((cluster) => {
    const text = screenFile(cluster.destination, lessonText(cluster, membersOf(cluster, findings)));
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

/** The model may write a lesson by hand, and lessons are committed. */
export function screenLessons(ws: Workspace): void {
  for (const { name } of listDir(at(ws, LESSONS)).filter((entry) => entry.isFile())) {
    const text = catching(isBadInput, () => readText(at(ws, `${LESSONS}/${name}`))) ?? '';
    const screened = screenFile(name, text);
    if (screened !== text) writeAtomic(at(ws, `${LESSONS}/${name}`), screened);
  }
}

// What the person keeps rejecting at acceptance becomes something that reviewers look for.

export interface Mined {
  readonly rejections: number;
  readonly lenses: readonly { readonly path: string; readonly comments: readonly string[] }[];
}

export function mineRejections(ws: Workspace, { write = false, limit = 50, least = 2 } = {}): Mined {
  const steps = entriesOf(readSoundLedger(ws)).filter((entry): entry is Step => entry.type === STEP);
  const comments = steps
    .toSorted((a, b) => a.ts.localeCompare(b.ts))
    .flatMap(({ event }) => (event?.type === 'person.rejected' ? [oneLine(screen(event.comment), 600)] : []))
    .slice(-limit);
  const lenses = clusterIndices(comments, least).map((indices) => {
    const group = indices.flatMap((index) => comments[index] ?? []);
    const first = group[0] ?? '';
    const name = slugify(first, 50) || sha256(first).slice(0, 12);
    // Two branches that mine different comments must not add one file.
    const known = listNames(at(ws, LENS_NOTES)).find((file) => file.replace(/(\.[0-9a-f]{6})?\.md$/, '') === name);
    return { path: `${LENS_NOTES}/${known ?? `${name}.${sha256(group.join('\n')).slice(0, 6)}.md`}`, comments: group };
  });
  for (const { path, comments: group } of write ? lenses : []) {
    if (lstat(at(ws, path))) continue;
    const list = bullets([...new Set(group)], group.length);
    writeAtomic(at(ws, path), `# A recurring rejection\n\nResults were rejected for this more than once:\n\n${list}\n`);
  }
  return { rejections: comments.length, lenses };
}
