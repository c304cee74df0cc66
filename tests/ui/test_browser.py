"""The page in Chromium, against real daemons and real perf."""

import json
import re
import shlex
import shutil
import signal
import subprocess
import sys
import zipfile

import psutil
import pytest
from playwright.sync_api import expect

from tests.daemon.harness import eventually, is_running
from tests.daemon.relay import Relay
from tests.support import REPOSITORY, run_cli

pytestmark = pytest.mark.browser
expect.set_options(timeout=30_000)

PROFILE = REPOSITORY / "tests/compare/two-paths.cpuprofile"
HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture
def visit(browser):
    """Opens a tab. A script error, a dialog, a broken policy or a request elsewhere fails it."""
    context = browser.new_context(viewport={"width": 1280, "height": 720})
    faults, origins = [], set()
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: faults.append(dialog.message) or dialog.dismiss())
    context.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    context.on("request", lambda r: r.url.startswith(tuple(origins)) or faults.append(r.url))

    def open_tab(ui, url=None):
        origins.add(ui.origin + "/")
        page = context.new_page()
        page.goto(url or ui.url)
        return page

    yield open_tab
    context.close()
    assert not faults


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def status(page):
    return page.locator(".status strong")


def start(page, command=None):
    if command:
        page.get_by_label("Command to launch").fill(command)
    button(page, "Start recording").click()


def open_report(page):
    page.get_by_role("link", name="Open the report").click()
    expect(page.get_by_role("link", name="Save as HTML")).to_be_visible()


def rows(page):
    page.get_by_role("link", name="Runs").click()
    return page.get_by_role("table", name="Runs").locator("tbody tr")


def manifest(folder):
    return json.loads((folder / "manifest.json").read_text())


def test_a_run_is_watched_from_two_tabs_and_its_report_is_the_command_lines(
    start_ui, visit, build, perf, tmp_path
):
    ui, duty = start_ui(), build("duty.c")
    page = visit(ui)
    expect(page.get_by_role("list", name="Each CPU").locator("li")).to_have_count(
        psutil.cpu_count()
    )
    expect(page.get_by_role("region", name="Memory")).to_contain_text(re.compile(r"\d+ %"))

    start(page, f"sh -c 'echo started; exec {duty} 9000'")
    expect(page.locator(".hottest li").first).to_contain_text("heavy")
    page.reload()
    other = visit(ui)
    for tab in (page, other):
        expect(status(tab)).to_have_text("Recording")
        expect(tab.locator(".hottest li").first).to_contain_text("heavy")
        expect(tab.locator(".flame-caption")).to_contain_text("samples so far")
        expect(tab.locator(".output pre")).to_have_text("started\n")
    expect(page.get_by_label("Command to launch")).to_have_value(re.compile("echo started"))
    button(other, "Stop").click()
    expect(status(page)).to_have_text("Stopped")
    open_report(page)

    folder, typed = tmp_path / "perfboard-runs/0001", tmp_path / "typed.html"
    result = json.loads(run_cli("analyze", folder, "--json", "--html", typed).stdout)
    expected = page.context.browser.new_page()
    expected.goto(typed.as_uri())
    cells = page.locator("main td").all_text_contents()
    assert cells == expected.locator("main td").all_text_contents()
    assert result["functions"][0]["name"] == "heavy" and "heavy" in cells
    expected.close()

    page.goto(page.url.partition("#")[0] + "#function=heavy&details=source")
    expect(page.locator(".function-details")).to_contain_text("BURN(30)")


def test_the_shown_command_line_makes_the_same_run(start_ui, visit, build, perf, tmp_path):
    page = visit(start_ui())
    page.get_by_label("Command to launch").fill(f"{build('duty.c')} 2")
    page.get_by_label("Frequency, Hz").fill("499")
    page.get_by_label("Two passes").check()
    page.get_by_label("Off-CPU").check()
    page.get_by_label("Other flags").fill("--env 'A=b c'")
    button(page, "Browse").click()
    page.get_by_label("Find an event").fill("minor-faults")
    page.keyboard.press("Enter")  # which starts nothing
    page.get_by_role("dialog").get_by_role("checkbox").first.check()
    page.keyboard.press("Escape")
    line = page.locator(".start .command-line code")
    expect(line).to_contain_text("--event minor-faults")
    start(page)

    typed = run_cli("record", "-o", "typed", *shlex.split(line.text_content())[2:], cwd=tmp_path)

    assert typed.returncode == 0, typed.stderr
    eventually((tmp_path / "perfboard-runs/0001/report.html").exists)
    ours, theirs = (manifest(tmp_path / name) for name in ("perfboard-runs/0001", "typed"))
    assert ours["request"] == theirs["request"]
    assert {"first", "second"} <= {each["name"] for each in ours["passes"]}

    open_report(page)
    expect(page.locator(".app-passes [aria-current]")).to_have_text("first")
    page.get_by_role("link", name="process", exact=True).click()
    expect(page.locator(".app-passes [aria-current]")).to_have_text("process")
    expect(page.locator("#summary")).to_contain_text("pass process")
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as HTML").click()
    assert "pass process" in download.value.path().read_text()


def test_live_names_are_spelled_as_in_the_report(start_ui, visit, perf, tmp_path):
    (tmp_path / "a.cpp").write_text(
        "#include <map>\n#include <string>\n"
        "template <class T> void spin() { for (volatile int n = 0;; n = n + 1); }\n"
        "int main() { spin<std::map<std::string, std::string>>(); }"
    )
    subprocess.run(["g++", "a.cpp"], cwd=tmp_path, check=True)
    page = visit(start_ui())
    start(page, "./a.out")
    hottest = page.locator(".hottest button").first
    expect(hottest).to_contain_text("spin<…>")
    name = hottest.text_content()
    hottest.click()
    expect(page.locator(".flame-status")).to_contain_text("Stacks that match")

    button(page, "Stop").click()
    open_report(page)

    assert name in page.locator("main td").all_text_contents()


def test_output_that_has_filled_its_log_says_so_at_once(start_ui, visit, perf):
    page = visit(start_ui())
    start(page, "sh -c 'seq 999999; exec sleep 600'")
    expect(page.locator(".output pre")).to_contain_text("output.log is full")
    expect(status(page)).to_have_text("Recording")


def test_a_move_made_while_the_page_loads_stands(start_ui, visit, perf):
    page = visit(ui := start_ui())
    page.goto("about:blank")
    page.add_init_script("addEventListener('DOMContentLoaded', () => { location.hash = 'runs' })")
    page.goto(ui.url)
    expect(page.get_by_role("heading", name="No runs yet")).to_be_visible()


def test_a_run_that_recorded_nothing_offers_no_report(start_ui, visit, build, perf):
    page = visit(start_ui())
    page.get_by_label("Probes").fill("no_such_function")
    start(page, f"{build('duty.c')} 1")

    expect(page.get_by_role("alert")).to_contain_text("no_such_function")
    expect(page.get_by_role("link", name="Runs 1")).to_be_visible()
    expect(status(page)).to_have_text("Failed")
    assert not page.get_by_role("link", name="Open the report").count()


def test_a_server_that_hangs_is_noticed_and_one_that_is_killed_loses_no_run(
    start_ui, visit, build, perf, tmp_path
):
    ui, runs = start_ui(), tmp_path / "perfboard-runs"
    page = visit(ui)
    start(page, f"{build('duty.c')} 1")
    eventually((runs / "0001/report.html").exists)
    expect(status(page)).to_have_text("Finished")
    start(page, f"{build('duty.c')} 9000")
    expect(status(page)).to_have_text("Recording")
    expect(page.locator(".hottest li").first).to_contain_text("heavy")
    beside = start_ui().connected()  # it must leave a living server's runs alone
    assert [run["name"] for run in beside.state()["runs"]] == ["0001"] and beside.stop() == 0
    children = psutil.Process(ui.process.pid).children()

    ui.process.send_signal(signal.SIGSTOP)
    try:
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
    finally:
        ui.stop(signal.SIGKILL)
    eventually(lambda: not any(map(is_running, children)))
    again = start_ui()

    expected = [re.compile("0002.*9000.*Interrupted"), re.compile("0001.*Finished")]
    expect(rows(visit(again))).to_have_text(expected)
    assert again.stop() == 0
    assert sorted(path.name for path in runs.iterdir()) == ["0001", "0002"]
    assert "heavy" in (runs / "0002/report.html").read_text()


def test_a_picked_process_is_recorded_by_keyboard_and_outlives_the_server(
    start_ui, visit, build, spawn, perf, tmp_path
):
    ui, process = start_ui(), spawn(build("duty.c"), 9000)
    page = visit(ui)
    page.get_by_label("Find any process").fill(f"duty {process.pid}")
    expect(page.locator(".processes tbody tr")).to_have_text([re.compile(r"^\d+\.\d %duty")])
    page.get_by_label("Duration").fill("0")
    page.get_by_label("Find any process").focus()
    for key in ("Tab", "Enter"):  # to Pick, which hands the focus to Start
        page.keyboard.press(key)
    expect(page.locator(".start .command-line")).to_contain_text(f"--pid {process.pid}")
    page.keyboard.press("Enter")
    expect(page.locator(".hottest li").first).to_contain_text("heavy")

    assert ui.stop(signal.SIGTERM) == 0

    expect(page.get_by_role("alert")).to_contain_text("perfboard ui does not answer")
    expect(page.locator(".start .command-line")).to_contain_text("--pid")
    assert [path.name for path in (tmp_path / "perfboard-runs").iterdir()] == ["0001"]
    assert "heavy" in (tmp_path / "perfboard-runs/0001/report.html").read_text()
    assert process.poll() is None
    again = start_ui("--port", ui.port)
    expect(page.get_by_role("alert")).to_contain_text("no valid token")
    expect(rows(visit(again))).to_have_text([re.compile(f"0001.*{process.pid}.*Stopped")])


def test_a_dropped_link_and_a_restarted_daemon_lose_no_run(board, start_ui, visit, build, tmp_path):
    relay = Relay(board.port)
    page = visit(start_ui("--board", relay.board))
    expect(page.get_by_role("alert")).to_contain_text(f"perfboard keys pair {relay.board}")
    board.pair(relay.board)
    button(page, "Try now").click()
    counting = f"for n in $(seq 9000); do echo $n; {build('duty.c')} 1; done"
    start(page, shlex.join(["sh", "-c", counting]))
    expect(page.locator(".hottest li").first).to_contain_text("heavy")

    relay.close()
    expect(page.get_by_role("alert")).to_contain_text("has been down since")
    expect(status(page)).to_have_text("Recording, when last heard")
    seen = len(page.locator(".output pre").text_content().split())
    relay = Relay(board.port, listen_port=int(relay.board.partition(":")[2]))
    expect(status(page)).to_have_text("Recording")
    expect(page.locator(".output pre")).to_contain_text(str(seen + 10))
    numbers = page.locator(".output pre").text_content().split()
    assert numbers == [str(number + 1) for number in range(len(numbers))]

    board.stop(signal.SIGKILL)
    expect(page.get_by_role("alert")).to_contain_text("has been down since")
    board.start()
    expect(page.locator(".banner")).to_contain_text("The daemon restarted")
    expect(status(page)).to_have_text("Interrupted")
    open_report(page)
    expect(page.locator("main")).to_contain_text("heavy")

    expect(rows(page)).to_have_count(1)
    page.get_by_role("button", name="Keep").click()
    expect(page.get_by_role("button", name="Keep")).to_have_text("Kept")
    assert board.client().runs().Runs[0].Keep
    page.get_by_role("button", name="Remove").click()
    page.get_by_label("Delete the folder").uncheck()
    button(page, "Remove").click()
    expect(page.get_by_role("button", name="Keep")).to_have_count(0)
    assert not board.client().runs().Runs
    assert len(list(tmp_path.glob("perfboard-runs/*/manifest.json"))) == 1
    relay.close()


def test_a_private_daemon_that_dies_is_started_again(start_ui, visit, build, perf):
    ui = start_ui()
    page = visit(ui)
    start(page, f"{build('duty.c')} 9000")
    expect(page.locator(".hottest li").first).to_contain_text("heavy")

    [daemon] = psutil.Process(ui.process.pid).children()
    daemon.kill()

    expect(page.locator(".banner")).to_contain_text("The daemon restarted")
    expect(rows(page)).to_have_text([re.compile("0001.*Interrupted")])


def test_snapshots_arrive_and_are_compared_downloaded_and_removed(
    start_ui, visit, build, perf, tmp_path
):
    page = visit(start_ui())
    page.get_by_label("Watch for a glitch").check()
    page.get_by_label("Command to launch").fill(f"{build('duty.c')} 9000")
    page.get_by_label("Take a snapshot when").fill("fan>1")
    button(page, "Arm the flight recorder").click()
    expect(page.get_by_role("alert")).to_contain_text("fan>1")
    page.get_by_label("Take a snapshot when").first.fill("cpu>5 for 1s")
    page.get_by_label("After", exact=True).fill("100ms")
    page.get_by_label("Snapshots").fill("0")
    page.get_by_label("Other flags").fill("--cooldown 600")
    button(page, "Arm the flight recorder").click()
    snapshots = page.locator(".snapshots tbody tr")
    expect(snapshots).to_have_text([re.compile("0001.*cpu>5 for 1s.*Finished")])
    button(page, "Snapshot now").click()
    expect(snapshots.first).to_have_text(re.compile("0002.*Finished"))
    button(page, "Disarm").click()
    expect(status(page)).to_have_text("Ended")

    expect(rows(page)).to_have_count(2)
    with page.expect_download() as download:
        button(page, "Download 0001").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        archive.extractall(tmp_path / "unpacked")
    assert "heavy" in run_cli("analyze", tmp_path / "unpacked/0001").stdout
    for name in ("0001 as before", "0002 as after", "Compare"):
        button(page, name).click()
    expect(page.get_by_role("heading", name="Differential flame graph")).to_be_visible()

    expect(rows(page)).to_have_count(2)
    expect(button(page, "0001 as before")).to_have_attribute("aria-pressed", "true")
    for name in ("Remove 0001", "Cancel", "Remove 0002", "Remove"):
        button(page, name).click()
    expect(rows(page)).to_have_text([re.compile("0001")])
    assert [path.name for path in tmp_path.glob("perfboard-runs/0*")] == ["0001"]


def test_text_from_a_board_stays_text(start_ui, visit, spawn, perf, tmp_path):
    name = "<img src=x>"
    source = tmp_path / "a.c"
    source.write_text(
        f'#include <stdio.h>\nvoid f(void) __asm__("\\"{HOSTILE}\\"");\n'
        "void f(void) { for (;;); }\n"
        f'int main() {{ puts("</pre>{HOSTILE}\\033[2J\\342\\200\\256\\377");'
        "fflush(stdout); f(); }"
    )
    subprocess.run(["gcc", source, "-o", tmp_path / name], check=True)
    page = visit(start_ui())

    start(page, shlex.quote(f"./{name}"))

    expect(page.locator(".hottest li").first).to_contain_text(HOSTILE)
    expect(page.locator(".output pre")).to_have_text(f"</pre>{HOSTILE}\\x1b[2J\\u202e�")
    assert not page.locator("img").count()
    page.get_by_label("Processes").first.check()
    expect(page.get_by_role("cell", name=name, exact=True)).to_be_visible()
    assert not page.locator("img").count()
    page.get_by_role("radio", name="Recording").check()
    button(page, "Stop").click()
    open_report(page)
    expect(page.locator("main")).to_contain_text(HOSTILE)
    assert not page.locator("img").count()
    expect(rows(page)).to_contain_text(name)
    assert not page.locator("img").count()


def test_files_are_opened_from_the_command_line_by_upload_and_by_drop(start_ui, visit, tmp_path):
    ui = start_ui(PROFILE, "--board", f"ipc://{tmp_path}/none")
    page = visit(ui)
    expect(page.get_by_role("heading", name="Flame graph")).to_be_visible()
    with page.expect_download() as download:
        page.get_by_role("link", name="Save as HTML").click()
    saved = download.value.path().read_text()
    assert "two-paths" in saved and ui.token not in saved
    button(page, "Back to the report").click()

    expect(rows(page)).to_have_count(1)
    page.keyboard.press("o")
    file = {"name": f"{HOSTILE}.txt", "mimeType": "text/plain", "buffer": b"no profile"}
    page.locator("input[type=file]").set_input_files(file)
    expect(page.get_by_role("heading", name=f"Could not open {HOSTILE}.txt")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("perf script")

    folder = tmp_path / "threads"
    folder.mkdir()
    shutil.copy(PROFILE, folder)
    data = {"items": [], "files": [str(folder)], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 50, "y": 300, "data": data})
    expect(page.get_by_role("heading", name="Flame graph")).to_be_visible()
    expect(rows(page)).to_have_count(3)
    name = page.get_by_role("cell", name=PROFILE.name, exact=True)
    assert name.evaluate("cell => cell.scrollWidth <= cell.clientWidth")


def test_a_wrong_token_and_another_origin_start_nothing(start_ui, browser, perf, tmp_path):
    ui, other = start_ui(), start_ui("--board", f"ipc://{tmp_path}/none")
    page = browser.new_page()
    page.goto(ui.connected().url)
    assert page.goto(f"{ui.origin}/?token={other.token}").status == 403
    expect(page.locator("body")).to_contain_text("Open the whole address")
    assert page.goto(f"http://other.localhost:{ui.port}/?token={ui.token}").status == 403

    # A page of another server, which has somehow learned the token.
    page.route(f"{other.origin}/foreign", lambda route: route.fulfill(body="<p>"))
    page.goto(f"{other.origin}/foreign")
    body = json.dumps({"form": {"command": shlex.join([sys.executable, "-V"])}})
    attack = "([url, body]) => fetch(url, {method: 'POST', mode: 'no-cors', body}).catch(() => {})"
    with page.expect_request(re.compile("/api/start")):
        page.evaluate(attack, [f"{ui.origin}/api/start?token={ui.token}", body])

    assert ui.state()["recording"] is None
    ui.ask("start", **json.loads(body))  # so it was the origin that kept it out
    assert ui.state()["recording"]["run_id"] == "0001"
    page.close()


def test_firefox_records_too(start_ui, firefox, build, perf):
    ui = start_ui()
    ui.ask("start", form={"command": f"{build('duty.c')} 9000"})

    firefox.call("WebDriver:Navigate", url=ui.url)

    eventually(lambda: "heavy" in firefox.evaluate("$('.hottest li')?.textContent ?? ''"))
    firefox.evaluate("$('.status button').click()")
    eventually(lambda: firefox.evaluate("$('.status strong').textContent") == "Stopped")
