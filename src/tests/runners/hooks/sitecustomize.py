"""Python loads this as it starts. Once unittest is imported, its runner also writes a line of JSON for each test."""
import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
START = os.getcwd()


def watch(runner_module):
    import json
    import re
    import traceback

    with open(os.path.join(HERE, "settings.json"), encoding="utf-8") as settings_file:
        settings = json.load(settings_file)
    # These outlive tests that mock them.
    write_bytes, encode, join, normalize = os.write, json.JSONEncoder().encode, os.path.join, os.path.normpath
    run = runner_module.TextTestRunner.run
    outcomes = {}
    descriptor = None

    def write(**record):
        write_bytes(descriptor, (encode(record) + "\n").encode())

    def own_files(text):
        paths = [normalize(join(START, path)) for path in re.findall(r'File "([^<].*?)", line', text)]
        return [path for path in paths if path.startswith(settings["root"] + os.sep) and "site-packages" not in path]

    def identify(test):
        # A class whose set-up failed is reported as "setUpClass (module.Class)".
        holder = re.match(r"(\w+) \(([\w.]+)\)$", test.id())
        dotted = holder.expand(r"\2.\1") if holder else test.id()
        cuts = [at for at, char in enumerate(dotted) if char == "." and dotted[:at] in sys.modules]
        module = dotted[: cuts[-1]] if cuts else type(test).__module__
        path = getattr(sys.modules.get(module), "__file__", None)
        name = re.sub(r"^(\w+)\.", r"\1 > ", dotted[len(module) + 1 :]) if cuts else dotted
        return {"file": path and normalize(join(START, path)), "name": name}

    def note(test, status, detail=None):
        if isinstance(detail, tuple):
            places = traceback.format_tb(detail[2])
            place = [text.strip().splitlines()[0] for text in places if own_files(text)][-1:]
            detail = "\n".join(["".join(traceback.format_exception_only(*detail[:2])).strip()[:4000]] + place)
        if outcomes.get(id(test), {}).get("status") != "failed":
            outcomes[id(test)] = {"status": status, "message": detail}
        if not hasattr(test, "_testMethodName"):
            stop(test)

    def stop(test):
        outcome = outcomes.pop(id(test), {"status": "unfinished"})
        if type(test).__name__ == "_FailedTest":
            text = str(test._exception)
            files = own_files(text)[:1]
            write(load={"file": files[0] if files else None, "blocks": files, "message": text.strip()[-1900:]})
        else:
            write(test=dict(identify(test), **outcome))

    events = {
        "startTest": lambda test: write(ifLast={"test": dict(identify(test), status="failed", message="It ended Python.")}),
        "stopTest": stop,
        "addSuccess": lambda test: note(test, "passed"),
        "addFailure": lambda test, error: note(test, "failed", error),
        "addError": lambda test, error: note(test, "failed", error),
        "addSubTest": lambda test, _subtest, error: error and note(test, "failed", error),
        "addSkip": lambda test, why: note(test.test_case, "passed") if hasattr(test, "test_case") else note(test, "skipped", why),
        "addExpectedFailure": lambda test, _error: note(test, "skipped", "expected to fail"),
        "addUnexpectedSuccess": lambda test: note(test, "failed", "It was expected to fail."),
    }

    def listen(result, name):
        real = getattr(result, name)

        def method(*args, **more):
            try:
                events[name](*args, **more)
            except Exception:
                # Nothing of ours may fail the project's tests. The test is then reported as unfinished, or not at all.
                pass
            return real(*args, **more)

        setattr(result, name, method)

    def run_watched(self, *args, **more):
        nonlocal descriptor
        if any(name in os.environ for name in settings["testMarks"]) or descriptor is not None:
            return run(self, *args, **more)
        descriptor = os.open(join(HERE, "unittest.%d.%s" % (os.getpid(), os.urandom(4).hex())), os.O_WRONLY | os.O_CREAT)
        if hasattr(sys, "orig_argv"):
            write(launch={"argv": [sys.executable, *sys.orig_argv[1:]], "cwd": START, "env": dict(os.environ)})
        make = self._makeResult

        def make_watched():
            result = make()
            for name in events:
                if hasattr(result, name):
                    listen(result, name)
            return result

        self._makeResult = make_watched
        os.environ["ADLC_PI_IN_TEST"] = "1"
        try:
            result = run(self, *args, **more)
            write(end=True)
            return result
        finally:
            os.environ.pop("ADLC_PI_IN_TEST", None)
            del self._makeResult
            descriptor = None

    runner_module.TextTestRunner.run = run_watched


class Finder:
    """Waits for unittest, since importing it would slow every Python process. Its runner has loaded before this."""

    def find_spec(self, name, *_):
        runner_module = sys.modules.get("unittest.runner")
        if hasattr(runner_module, "TextTestRunner") and self in sys.meta_path:
            # A copy, because the import in progress is walking the list.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
            watch(runner_module)


def load_next():
    """Runs the sitecustomize that this one hides."""
    from importlib.machinery import PathFinder
    from importlib.util import module_from_spec

    paths = [os.path.abspath(path) for path in sys.path]
    spec = PathFinder.find_spec("sitecustomize", paths[paths.index(HERE) + 1 :] if HERE in paths else [])
    if spec:
        spec.loader.exec_module(module_from_spec(spec))


sys.meta_path.insert(0, Finder())
load_next()
