// What finished tickets cost `report`, `status` and a gate. Each has a ledger segment of its own, as after a merge.
import { sha256 } from '../../src/repo/json.ts';
import { ulid } from '../../src/repo/text.ts';
import { shardName } from '../../src/ticket/ticket.ts';
import { Pi } from '../harness/pi.ts';
import { Project } from '../harness/project.ts';
import { compare, time } from './timing.ts';

const ID = 'sample-ticket';
const ticketOf = (id: string) => ({ id, title: 'Bench', scope: ['src/**'], rails: [`test/${id}.sh`] });

function must(project: Project, args: string): void {
  const { code, text } = project.cli(args);
  if (code !== 0) throw new Error(`${args}: ${text}`);
}

function begin(project: Project, id: string, route: string): void {
  project.git('checkout', '-qb', id);
  project.write({ [`.adlc/tickets/${shardName(id)}`]: ticketOf(id) });
  must(project, `triage ${route} --ticket ${id} --yes`);
}

/** One bounded ticket, taken to its end in real pi. */
async function finishedTicket(): Promise<Project> {
  const project = Project.create({
    'test/all.sh': `test ! -f test/${ID}.sh || sh test/${ID}.sh\n`,
    '.adlc/config.json': { pi: { test: 'sh test/all.sh', freshBuild: false } },
  });
  must(project, 'init');
  begin(project.commit('Set up'), ID, 'bounded');
  const pi = await Pi.start(project);
  await pi.write(`test/${ID}.sh`, 'test -f src/a.txt\n');
  await pi.use('adlc_advance');
  await pi.write('src/a.txt', 'a\n');
  await pi.use('adlc_advance');
  await pi.use('adlc_prosecute');
  await pi.stop();
  while (project.status(ID).phase !== 'done') must(project, `next --ticket ${ID} --yes`);
  return project.commit('Work');
}

/** A clone whose trunk holds copies of that ticket's record, and whose branch holds the ticket itself. */
function withFinished(source: Project, count: number): Project {
  const project = Project.create({});
  project.git('fetch', '-q', source.dir, 'main:base', `${ID}:work`);
  project.git('reset', '-q', '--hard', 'base');
  const paths = source.git('diff', '--name-only', 'main', '--', '.adlc').split('\n');
  for (let n = 1; n < count; n++) {
    const id = `ticket-${n}`;
    for (const path of paths) {
      const text = source.read(path)?.replaceAll(ID, id) ?? '';
      if (path.includes('/evidence/')) project.write({ [path.replace(ID, id)]: text });
      else if (path.includes('/tickets/')) project.write({ [`.adlc/tickets/${shardName(id)}`]: text });
      else project.write({ [`.adlc/manifest.d/${id}-${ulid()}.jsonl`]: chained(text) });
    }
  }
  project.commit('Earlier tickets').git('checkout', '-qb', ID);
  project.git('cherry-pick', 'work');
  return project;
}

function chained(text: string): string {
  let prev: string | null = null;
  return text.replace(/.+/g, (old) => {
    const line = JSON.stringify({ ...JSON.parse(old), prev });
    prev = sha256(line);
    return line;
  });
}

export async function benchTickets(): Promise<void> {
  const source = await finishedTicket();
  const [large, small] = [withFinished(source, 1000), withFinished(source, 100)];
  const timed = (project: Project, args: string) => (): Promise<number> => time(() => must(project, args));
  const status = `status --json --ticket ${ID}`;
  await compare(
    '1,000 tickets: report, against status --json',
    timed(large, `report --ticket ${ID}`),
    timed(large, status),
    7,
  );
  await compare('the same, for the whole branch', timed(large, 'report'), timed(large, status), 7);
  await compare('status --json, 1,000 tickets against 100', timed(large, status), timed(small, status), 7);

  for (const project of [large, small]) begin(project, 'open-ticket', 'trivial');
  let version = 0;
  const gate = (project: Project) => async (): Promise<number> => {
    project.write({ 'src/b.txt': `${version++}\n` });
    const elapsed = await timed(project, 'next --yes')();
    must(project, 'rollback P4 --yes');
    return elapsed;
  };
  await compare('the P4 gate, 1,000 tickets against 100', gate(large), gate(small), 3);
}
