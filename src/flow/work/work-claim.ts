// Taking a ticket, so that no other driver and no merge works on it meanwhile. A claim ends with its process.

import { mkdirSync, realpathSync } from 'node:fs';
import { homedir } from 'node:os';
import { basename, join } from 'node:path';
import { sha256 } from '../../repo/base-hash.ts';
import { isRunning, PROCESS_TAG } from '../../repo/base-liveness.ts';
import { AdlcError, catching, isSystemError } from '../../repo/errors.ts';
import { fileNameOf } from '../../repo/layout.ts';
import { withLock } from '../../repo/lock.ts';
import { blankRecord, readWorkRecord, type WorkRecord, workFile, writeWorkRecord } from '../../repo/work-records.ts';
import type { Workspace } from '../../repo/workspace.ts';
import { sharedPath } from '../../repo/workspace-shared-state.ts';
import type { Ticket } from '../../ticket/ticket.ts';

/** Outside the checkout, where its test runner, editor and `git clean` do not find it. */
function folderFor(ws: Workspace, id: string): string {
  const data = ws.env.XDG_DATA_HOME || join(ws.env.HOME || homedir(), '.local', 'share');
  const parent = join(data, 'adlc-pi', 'work', `${basename(ws.root)}-${sha256(sharedPath(ws)).slice(0, 8)}`);
  mkdirSync(parent, { recursive: true });
  return join(realpathSync.native(parent), fileNameOf(id));
}

export const isClaimed = (record: WorkRecord | undefined): boolean => isRunning(record?.owner ?? '');

export class Claim {
  /** The person's checkout. */
  readonly home: Workspace;
  record: WorkRecord;

  constructor(home: Workspace, { id, title }: Ticket) {
    this.home = home;
    this.record = withLock(workFile(home, id, 'lock'), () => {
      const known = readWorkRecord(home, id);
      if (isClaimed(known))
        throw new AdlcError(`Another adlc-pi (process ${known?.owner?.split('-')[0]}) is working on ${id}.`);
      const path = known?.stage ? known.path : folderFor(home, id);
      const record = { ...blankRecord(id, title), ...known, title, path, checkout: home.root, owner: PROCESS_TAG };
      writeWorkRecord(home, record);
      return record;
    });
  }

  update(fields: Partial<WorkRecord>): WorkRecord {
    this.record = { ...this.record, ...fields };
    writeWorkRecord(this.home, this.record);
    return this.record;
  }

  /** False if the release cannot be written, as on a full disk. The claim then lasts until this process ends. */
  release(fields: Partial<WorkRecord> = {}): boolean {
    return catching(isSystemError, () => this.update({ ...fields, owner: undefined })) !== undefined;
  }
}
