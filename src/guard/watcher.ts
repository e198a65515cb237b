// Tells which paths may have changed, so that a check need not look at every file.

import { closeSync, type FSWatcher, mkdirSync, openSync, readFileSync, statfsSync, watch, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import {
  ADLC,
  at,
  catching,
  childOf,
  isMissing,
  isOurs,
  isSystemError,
  localPath,
  PROCESS_TAG,
  remove,
  type Workspace,
} from '../repo/index.ts';

const BARRIER_TIMEOUT_MS = 1000;
/** ext2 to ext4, xfs, btrfs, tmpfs, overlayfs, zfs, f2fs, bcachefs: those where every change passes through this kernel. */
const LOCAL_FILE_SYSTEMS = new Set([
  0xef53, 0x58465342, 0x9123683e, 0x01021994, 0x794c7630, 0x2fc12fc1, 0xf2f52010, 0xca451a4e,
]);
let nextCookie = 0;

export class Watcher {
  readonly #ws: Workspace;
  readonly #watches = new Map<string, FSWatcher>();
  #paths = new Set<string>();
  #events = 0;
  /** Whether anything in .adlc may have changed since this was last cleared. */
  sawLifecycleFiles = true;
  /** The kernel drops events in silence once its queue is full, so a count near that limit proves nothing. */
  #trustedEvents = 0;
  #cookie: { path: string; file: number; watch: FSWatcher; arrived?: () => void } | undefined;

  /** `sync` writes a cookie file and waits for its event. That needs Linux's ordered queue, so it is off elsewhere. */
  constructor(ws: Workspace, isWanted = true) {
    this.#ws = ws;
    if (!isWanted || process.platform !== 'linux') return;
    catching(isSystemError, () => {
      if (!LOCAL_FILE_SYSTEMS.has(statfsSync(ws.root).type)) return;
      this.#trustedEvents = Number(readFileSync('/proc/sys/fs/inotify/max_queued_events', 'utf8')) / 2;
      const path = localPath(ws, 'spill', `${PROCESS_TAG}.cookie${nextCookie++}`);
      mkdirSync(dirname(path), { recursive: true });
      const file = openSync(path, 'w');
      this.#cookie = { path, file, watch: watch(path, { persistent: false }, () => this.#cookie?.arrived?.()) };
    });
  }

  get isLive(): boolean {
    return this.#cookie !== undefined;
  }

  /** Watches the folder that is at this path now. */
  add(folder: string): void {
    if (!this.#cookie) return;
    this.sawLifecycleFiles ||= isOurs(folder);
    const old = this.#watches.get(folder);
    try {
      const fresh = watch(at(this.#ws, folder), { persistent: false }, (_, name) => {
        this.sawLifecycleFiles ||= isOurs(folder || (name ?? ADLC));
        if (++this.#events < this.#trustedEvents) this.#paths.add(name === null ? folder : childOf(folder, name));
      });
      fresh.on('error', () => this.close());
      this.#watches.set(folder, fresh);
      old?.close();
    } catch (error) {
      // Out of watches, most likely. From here on every check is a sweep.
      if (!isMissing(error)) this.close();
    }
  }

  drop(folder: string): void {
    this.#watches.get(folder)?.close();
    this.#watches.delete(folder);
  }

  /** Asks for paths to be reported again by the next `take`. */
  keep(paths: Iterable<string>): void {
    for (const path of paths) this.#paths.add(path);
  }

  /** Waits until every event up to this moment has arrived. False when some may have been missed. */
  async sync(): Promise<boolean> {
    const cookie = this.#cookie;
    if (!cookie) return false;
    const isInTime = await new Promise<boolean>((resolve) => {
      const timer = setTimeout(resolve, BARRIER_TIMEOUT_MS, false);
      cookie.arrived = () => {
        clearTimeout(timer);
        resolve(true);
      };
      writeSync(cookie.file, 'x', 0);
    });
    if (!isInTime) this.#events = Number.POSITIVE_INFINITY;
    return this.#isComplete();
  }

  #isComplete(): boolean {
    return this.isLive && this.#events < this.#trustedEvents;
  }

  /** The paths that had events up to the last `sync`; undefined when some may have been missed. */
  take(): Set<string> | undefined {
    const paths = this.#isComplete() ? this.#paths : undefined;
    this.sawLifecycleFiles ||= paths === undefined;
    this.#paths = new Set();
    this.#events = 0;
    return paths;
  }

  close(): void {
    for (const folder of this.#watches.keys()) this.drop(folder);
    if (!this.#cookie) return;
    this.#cookie.watch.close();
    this.#cookie.arrived?.();
    closeSync(this.#cookie.file);
    remove(this.#cookie.path);
    this.#cookie = undefined;
  }
}
