// The verbs for lessons.

import { AdlcError, bullets, joinLines, plural, portable, stat } from '../../src/repo/index.ts';
import { bankLessons, clusterFindings, describeCluster, findSkillRot, mineRejections } from '../../src/review/index.ts';
import { type Call, flag, type Reply, repeatable, type Verbs, verdict, word } from './verb.ts';

function foundry(call: Call): Reply {
  const { ws } = call;
  const folder = call.optionalPath('out-dir');
  const find = (): ReturnType<typeof clusterFindings> =>
    clusterFindings(ws, call.number('min', 1), folder && portable(ws, folder));
  const written = call.has('write') ? [...new Set(bankLessons(ws, find()))] : [];
  const { skippedMalformed, skippedKilled, clusters, unbanked } = find();
  const gate = call.has('gate') ? { unbanked: unbanked.map(({ name }) => name), pass: unbanked.length === 0 } : null;
  const text = joinLines(
    `${plural(clusters.length, 'recurring finding')}, ${unbanked.length} with no lesson.`,
    bullets(unbanked.map((cluster) => `${describeCluster(cluster)} belongs in ${cluster.destination}`)),
    written.length > 0 && `Wrote ${written.join(', ')}.`,
    skippedMalformed > 0 && `${plural(skippedMalformed, 'line')} of the findings file could not be read.`,
  );
  return verdict(gate?.pass ?? true, text, { skippedMalformed, skippedKilled, clusters, gate });
}

export const verbs: Verbs = {
  'lesson-foundry': {
    summary: 'cluster recurring findings, and write a lesson for each',
    takes: [flag('min', 'n'), flag('out-dir', 'folder'), flag('write'), flag('gate')],
    run: foundry,
  },
  'rejection-mining': {
    summary: 'turn the person’s recurring rejections into notes for reviewers',
    takes: [flag('limit', 'n'), flag('min', 'n'), flag('write')],
    run: (call) => {
      const mined = mineRejections(call.ws, {
        write: call.has('write'),
        limit: call.number('limit', 1),
        least: call.number('min', 1),
      });
      const lenses = mined.lenses.map(
        ({ path, comments }) =>
          `"${comments[0]}" (${comments.length} times) ${call.has('write') ? 'is' : 'would go'} in ${path}`,
      );
      const heading = `${plural(mined.rejections, 'rejection')} on the record, ${lenses.length} recurring.`;
      return verdict(true, joinLines(heading, bullets(lenses)), mined);
    },
  },
  'skill-rot': {
    summary: 'find paths and commands that skills cite and that are gone',
    takes: [repeatable(word('folder'))],
    run: (call) => {
      const missing = call.words.find((folder) => !stat(call.path(folder))?.isDirectory());
      if (missing) throw new AdlcError(`${missing} is not a folder.`);
      const folders = call.words.map((folder) => call.portablePath(folder));
      const rot = findSkillRot(call.ws, folders.length > 0 ? folders : undefined);
      const claims = rot.stale.map(({ file, line, problem }) => `${file}:${line} ${problem}`);
      const heading = `${plural(claims.length, 'stale claim')} in ${plural(rot.skills, 'skill')}.`;
      return verdict(claims.length === 0, joinLines(heading, bullets(claims, 100)), rot);
    },
  },
};
