// One ticket from request to done, in real pi with a scripted model. With --interactive, you are the person.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { styleText } from 'node:util';
import { packagePath } from '../src/repo/package.ts';
import { oneLine, shellQuote } from '../src/repo/text.ts';
import { closing, OPENING, REQUEST, restOfScript, review, SAMPLE } from './demo/story.ts';
import { demoWork } from './demo/work.ts';
import { Pi } from './harness/pi.ts';
import { CLEAN_ENV, PROGRAM, Project } from './harness/project.ts';
import { ScriptedModel } from './harness/scripted-model.ts';

const LABEL = 'Real pi, real git and real tests. The model and its reviewers are SCRIPTED: no key is used.';
const SHOWN_LINES = 5;
const SHOWN_DIALOG_LINES = 12;

function tellStory(model: ScriptedModel, project: Project): void {
  model.child = review;
  model.script = [OPENING];
  model.onScriptEnd = () => {
    const id = project.status().ticket?.id;
    if (!id) return [];
    model.onScriptEnd = () => {
      const { phase } = project.status(id);
      return phase === 'P7' || phase === 'done' ? closing(phase === 'done') : [];
    };
    return restOfScript(id);
  };
}

function print(who: string, colour: 'cyan' | 'green' | 'red' | 'yellow' | 'gray', text: string): void {
  const lines = text
    .split('\n')
    .filter(
      (line) => line.trim() !== '' && !/^`{3}|untrusted data|^> |^(TAP|# Subtest|ok |\s+(---|\.\.\.|\w+:))/.test(line),
    );
  for (const [index, line] of lines.slice(0, who === 'asks' ? SHOWN_DIALOG_LINES : SHOWN_LINES).entries())
    console.log(`${styleText(colour, (index === 0 ? who : '').padStart(9))}  ${oneLine(line, 150)}`);
}

async function narrated(project: Project): Promise<void> {
  const pi = await Pi.start(project);
  tellStory(pi.model, project);
  pi.on('dialog', ({ text, options }) => {
    print('asks', 'yellow', text);
    print('person', 'cyan', options[0] ?? 'Yes');
  });
  pi.on('tool', ({ tool, isError, text }) =>
    print(isError ? 'refused' : 'ok', isError ? 'red' : 'green', tool.startsWith('adlc_') || isError ? text : tool),
  );
  pi.on('record', ({ type, message, entry }) => {
    const { role, content = [] } = (message ?? {}) as { role?: string; content?: { text?: string }[] };
    if (type === 'message_end' && role === 'assistant')
      print('model', 'gray', content.map(({ text }) => text).join('\n'));
    const verdict = entry as { customType?: string; content: string } | undefined;
    if (verdict?.customType === 'adlc-verdict') print('refused', 'red', verdict.content);
  });
  print('person', 'cyan', `/adlc-ticket new ${REQUEST}`);
  await pi.slash(`/adlc-ticket new ${REQUEST}`);
  // Any unique prefix selects a ticket.
  const id = 'percentage';
  // The build goes on in a fresh session, which starts only when the one before has ended.
  for (let runs = 0; project.status(id).phase !== 'done'; runs++) {
    if (runs > 100) throw new Error(`The ticket is not done: ${pi.notices.at(-1)}`);
    await pi.idle();
  }
  await pi.idle();
  await pi.stop();
  for (const verb of ['status', 'report'])
    console.log(`\n$ adlc-pi ${verb}\n${project.cli([verb, '--ticket', id]).stdout}`);
}

async function interactive(project: Project): Promise<void> {
  const model = new ScriptedModel();
  model.delayMs = 700;
  tellStory(model, project);
  const env = { ...CLEAN_ENV, ...(await model.start()), TERM: process.env.TERM, COLORTERM: process.env.COLORTERM };
  console.log(`In pi, type:  /adlc-ticket new ${REQUEST}\nThen agree to each dialog.`);
  console.log(
    `To watch from another terminal:  cd ${shellQuote(project.dir)} && ${shellQuote(process.execPath)} ${shellQuote(PROGRAM)} status\n`,
  );
  await once(spawn('pi', ['--approve', '-e', packagePath()], { cwd: project.dir, env, stdio: 'inherit' }), 'close');
  model.stop();
}

console.log(styleText('bold', LABEL));
const isInteractive = process.argv.includes('--interactive');
if (process.argv.includes('--work')) await demoWork(isInteractive);
else {
  const project = Project.create(SAMPLE);
  project.cli('init');
  project.commit('Set up ADLC');
  await (isInteractive ? interactive(project) : narrated(project));
}
