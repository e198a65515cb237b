// The variables that make the tools in a scratch copy use the copy's code, and leave the checkout's alone.
import { delimiter, isAbsolute, join } from 'node:path';
import { lstat, writeAtomic } from '../repo/files.ts';
import { runCommand, succeeded } from '../repo/processes.ts';
import { type Moves, movedPath } from './relocate.ts';

/**
 * An interpreter outside the project is not copied, and its editable installs name the checkout. Python runs this
 * file at start-up, after they have added their folders (`.pth` files) and their import hooks (setuptools, hatch).
 */
const siteCustomize = (original: string, copy: string): string => `
import importlib.machinery, importlib.util, os, sys

ORIGINAL, COPY = ${JSON.stringify(original)}, ${JSON.stringify(copy)}

def within(path, folder):
    return (os.path.realpath(path) + os.sep).startswith(os.path.realpath(folder) + os.sep)

def moved(path):
    if not os.path.isabs(path) or not within(path, ORIGINAL) or within(path, COPY):
        return path
    if any(within(path, prefix) and within(prefix, ORIGINAL) for prefix in (sys.prefix, sys.base_prefix)):
        return path
    return os.path.normpath(os.path.join(COPY, os.path.relpath(os.path.realpath(path), ORIGINAL)))

class Redirected:
    def __init__(self, finder):
        self.finder = finder

    def __getattr__(self, name):
        return getattr(self.finder, name)

    def find_spec(self, name, path=None, target=None):
        spec = self.finder.find_spec(name, path, target)
        if spec is None or not spec.origin or moved(spec.origin) == spec.origin:
            return spec
        origin = moved(spec.origin)
        return importlib.util.spec_from_file_location(name, origin) if os.path.exists(origin) else None

here = os.path.dirname(__file__)
sys.path[:] = [moved(path) for path in sys.path if path != here]
sys.meta_path[:] = [
    Redirected(finder) if "editable" in getattr(finder, "__module__", "") else finder for finder in sys.meta_path
]
for name, module in list(sys.modules.items()):
    if name.startswith("__editable__"):
        for package, path in getattr(module, "MAPPING", {}).items():
            module.MAPPING[package] = moved(path)
        for paths in getattr(module, "NAMESPACES", {}).values():
            paths[:] = map(moved, paths)

# This file hides the interpreter's own one.
hidden = importlib.machinery.PathFinder.find_spec("sitecustomize")
if hidden:
    hidden.loader.exec_module(importlib.util.module_from_spec(hidden))
`;

/** Such as PATH and VIRTUAL_ENV, where they name something that was copied. */
function movedVariables(moves: Moves): NodeJS.ProcessEnv {
  const move = (path: string): string => {
    const moved = isAbsolute(path) && path.length < 256 && movedPath(moves, path);
    return moved && lstat(moved) ? moved : path;
  };
  return Object.fromEntries(
    Object.entries(process.env)
      .map(([name, value = '']) => [name, value.split(delimiter).map(move).join(delimiter)] as const)
      .filter(([name, value]) => value !== process.env[name]),
  );
}

/** Poetry names an environment after the project's path, so in a copy it would make an empty one. */
async function poetryEnvironment(cwd: string): Promise<string | undefined> {
  let path = '';
  const onStdout = (text: string): void => {
    path += text;
  };
  const result = await runCommand('poetry env info --path', { cwd, timeoutSeconds: 30, onStdout });
  return succeeded(result) ? path.trim() : undefined;
}

/** `folder` is for files that the variables name. */
export async function envInCopy(moves: Moves, folder: string): Promise<NodeJS.ProcessEnv> {
  const [original = '', copy = ''] = moves.entries().next().value ?? [];
  const env = movedVariables(moves);
  const has = (path: string): boolean => lstat(join(copy, path)) !== undefined;
  writeAtomic(join(folder, 'sitecustomize.py'), siteCustomize(original, copy), { durable: false });
  env.PYTHONPATH = [folder, env.PYTHONPATH ?? process.env.PYTHONPATH].filter(Boolean).join(delimiter);
  // `uv run` would first install the copy into the environment, which may be the person's own.
  if (has('.venv') || process.env.VIRTUAL_ENV || process.env.UV_PROJECT_ENVIRONMENT) env.UV_NO_SYNC = '1';
  if (has('poetry.lock') && !has('.venv') && !process.env.VIRTUAL_ENV)
    env.VIRTUAL_ENV = await poetryEnvironment(original);
  // In a target folder that both share, cargo takes what it built from the one for the other.
  env.CARGO_TARGET_DIR = env.CARGO_BUILD_BUILD_DIR = join(copy, 'target');
  return env;
}
