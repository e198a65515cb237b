"""A pytest plugin that writes one line of JSON for each event, at once, so that a dying process loses nothing."""
import json
import os
import re
import sys
import time

import pytest

HERE = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(HERE, "settings.json"), encoding="utf-8") as settings_file:
    SETTINGS = json.load(settings_file)
WRONG_SIGNATURE = re.compile(r"unexpected keyword|positional argument|takes no arguments|required keyword-only")


def is_project_file(path):
    return path.startswith(SETTINGS["root"] + os.sep) and "site-packages" not in path


def skipped_by(error):
    """The innermost project file in a skip's traceback. pytest raises its own skip while it handles unittest's."""
    found = None
    while error is not None and found is None:
        frame = error.__traceback__
        while frame is not None:
            path = os.path.abspath(frame.tb_frame.f_code.co_filename)
            found = path if is_project_file(path) and os.path.isfile(path) else found
            frame = frame.tb_next
        error = error.__context__
    return found


def file_of(item):
    return str(getattr(item, "path", None) or item.fspath)


def describe_load_error(error):
    conftest = None
    while type(error).__name__ in ("CollectError", "ConftestImportFailure") and error.__cause__:
        conftest = str(error.path) if hasattr(error, "path") else conftest
        error = error.__cause__
    if isinstance(error, SyntaxError):
        path = os.path.abspath(error.filename or os.sep)
        return {"cause": "syntax", "conftest": conftest, "blamed": path if is_project_file(path) else None}
    is_missing = isinstance(error, (ImportError, AttributeError)) or (
        isinstance(error, TypeError) and WRONG_SIGNATURE.search(str(error))
    )
    return {"cause": "missing" if is_missing else "other", "conftest": conftest}


def message_of(report):
    if isinstance(report.longrepr, (tuple, list)):
        return re.sub(r"^Skipped: ", "", str(report.longrepr[2]))[:4000]
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash and report.when != "collect":
        place = "\n%s:%s" % (os.path.basename(crash.path), crash.lineno) if is_project_file(crash.path) else ""
        return crash.message[:1800] + place
    return re.sub(r"(?m)^.*(importlib|site-packages|dist-packages).*: in .*\n( .*\n)*", "", report.longreprtext)[-1900:]


# These two also run in xdist's workers, which send a report's attributes to the main process.
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    raised = call.excinfo
    report = (yield).get_result()
    raised = raised or call.excinfo
    if report.skipped:
        # A marker raises nothing in the project's code, and the error of a test marked xfail is not a skip.
        is_asked = raised and (not hasattr(report, "wasxfail") or raised.errisinstance(pytest.xfail.Exception))
        report.adlc_skipped_by = (is_asked and skipped_by(raised.value)) or file_of(item)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report(collector):
    report = (yield).get_result()
    # A node id does not give the file where that is outside pytest's root.
    report.adlc_path = file_of(collector)
    raised = getattr(getattr(report, "call", None), "excinfo", None)
    if raised and report.skipped:
        report.adlc_skipped_by = skipped_by(raised.value)
    elif raised:
        report.adlc_load_error = describe_load_error(raised.value)


class Recorder:
    def __init__(self, config):
        self.config = config
        self.paths = {}
        self.outcomes = {}
        self.retried = set()
        self.interrupted = False
        name = "%020d-%d.ndjson" % (time.time() * 1e6, os.getpid())
        # A descriptor and a saved function outlive tests that mock `open` or the file system.
        self.descriptor = os.open(os.path.join(SETTINGS["reports"], name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        self.write_bytes, self.encode = os.write, json.JSONEncoder().encode
        arguments = sys.orig_argv[1:] if hasattr(sys, "orig_argv") else ["-m", "pytest", *config.invocation_params.args]
        self.launch = {"argv": [sys.executable, *arguments], "cwd": os.getcwd(), "env": dict(os.environ)}

    def write(self, event, **fields):
        self.write_bytes(self.descriptor, (self.encode(dict(fields, event=event)) + "\n").encode())

    def path_of(self, nodeid):
        return self.paths.get(nodeid) or os.path.join(str(self.config.rootpath), nodeid.split("::")[0])

    def pytest_sessionstart(self):
        self.write("launch", launch=self.launch)

    def pytest_collectreport(self, report):
        path = getattr(report, "adlc_path", None) or self.path_of(report.nodeid)
        if report.failed:
            self.write("unloaded", path=path, message=message_of(report), **getattr(report, "adlc_load_error", {}))
        elif report.skipped:
            by = getattr(report, "adlc_skipped_by", None)
            self.write("result", id=report.nodeid, path=path, status="skipped", message=message_of(report), by=by)

    def pytest_collection_finish(self, session):
        for item in session.items:
            self.paths[item.nodeid] = file_of(item)
            self.write("collected", id=item.nodeid, path=self.paths[item.nodeid])

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self, ids):
        for nodeid in ids:
            self.write("collected", id=nodeid, path=self.path_of(nodeid))

    def pytest_runtest_logstart(self, nodeid):
        self.outcomes.pop(nodeid, None)
        self.write("started", id=nodeid, path=self.path_of(nodeid))

    def pytest_runtest_logreport(self, report):
        nodeid = report.nodeid
        is_subtest = hasattr(report, "context")
        if report.outcome == "rerun":
            self.retried.add(nodeid)
        if self.outcomes.get(nodeid, {}).get("status") != "failed":
            if report.failed:
                self.outcomes[nodeid] = {"status": "failed", "message": message_of(report)}
            elif report.skipped and not is_subtest:
                reason = "xfail: " + report.wasxfail if hasattr(report, "wasxfail") else message_of(report)
                by = getattr(report, "adlc_skipped_by", None)
                self.outcomes[nodeid] = {"status": "skipped", "message": reason, "by": by}
            elif report.passed and report.when == "call" and not is_subtest:
                self.outcomes[nodeid] = {"status": "passed", "isFlaky": nodeid in self.retried}
        if report.when not in ("setup", "call") and nodeid in self.outcomes:
            self.write("result", id=nodeid, path=self.path_of(nodeid), **self.outcomes.pop(nodeid))

    def pytest_keyboard_interrupt(self):
        self.interrupted = True

    def pytest_unconfigure(self):
        if not self.interrupted:
            self.write("end")


def hide_from_children(config):
    """A pytest that the project's own tests start must run as it does without us."""
    for name, ours in SETTINGS["added"].items():
        value = os.environ.get(name, "")
        if ours in value:
            config.add_cleanup(lambda name=name, value=value: os.environ.update({name: value}))
            os.environ[name] = value.replace(ours, "")
            if not os.environ[name]:
                del os.environ[name]
    if HERE in sys.path:
        sys.path.remove(HERE)
        config.add_cleanup(lambda: sys.path.append(HERE))


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config, args):
    if all(argument in args for argument in SETTINGS["fallback"]):
        for argument in SETTINGS["fallback"]:
            args.remove(argument)
    options = early_config.known_args_namespace
    is_nested = any(name in os.environ for name in SETTINGS["testMarks"] + ["PYTEST_XDIST_WORKER"])
    if is_nested or any(getattr(options, name, None) for name in ("collectonly", "setuponly", "setupplan", "help")):
        yield
        return
    args.insert(0, "--continue-on-collection-errors")
    recorder = Recorder(early_config)
    early_config.pluginmanager.register(recorder)
    hide_from_children(early_config)
    raised = (yield).excinfo
    if raised and raised[0].__name__ == "ConftestImportFailure":
        error = raised[1]
        message = "%s: %s" % (type(error.__cause__).__name__, error.__cause__)
        recorder.pytest_sessionstart()
        recorder.write("unloaded", path=str(error.path), message=message, **describe_load_error(error))
        recorder.write("end")
