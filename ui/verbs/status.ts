import { statusOf } from '../../src/ticket/index.ts';
import { flag, TICKET, type Verbs, verdict } from './verb.ts';

const PIPE_WIDTH = 80;

export const verbs: Verbs = {
  status: {
    summary: 'show the ticket live; in a pipe, or with --once, one plain frame',
    takes: [TICKET, flag('once')],
    run: async (call) => {
      const { ws } = call;
      const id = call.ticket();
      if (call.has('json')) return verdict(true, '', statusOf(ws, id));
      const { followView, readView } = await import('../viewer/view.ts');
      if (process.stdout.isTTY && process.stdin.isTTY && process.env.TERM !== 'dumb' && !call.has('once')) {
        // React's development build is slower, and keeps timings for as long as it runs.
        process.env.NODE_ENV ??= 'production';
        await (await import('../viewer/app.ts')).showLive(followView(ws, id));
        return verdict(true, '');
      }
      const { stillFrame } = await import('../viewer/frame.ts');
      const { plain } = await import('../viewer/line.ts');
      const width = process.stdout.columns || Number(ws.env.COLUMNS) || PIPE_WIDTH;
      return verdict(true, stillFrame(readView(ws, id), width).map(plain).join('\n'));
    },
  },
  report: {
    summary: 'print a ticket’s record as Markdown for a pull request; by default, every ticket on the branch',
    takes: [TICKET, flag('base', 'ref')],
    run: async (call) => (await import('./proof.ts')).report(call),
  },
};
