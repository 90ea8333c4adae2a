"""Taking an agent's files, which it may have made anything of, and putting them back."""

import os
import uuid

import pytest

from shunter.settings.backends import BackendSettings
from shunter_worker.backends.base import AgentRequest
from shunter_worker.backends.claude.sessions import ClaudeSessions
from shunter_worker.checkpoints.agent_files import Allowance
from shunter_worker.checkpoints.checkpoint import Unusable
from shunter_worker.checkpoints.folders import pack_folder, unpack_folder
from shunter_worker.checkpoints.session_files import SessionSource, restore_session

ID = str(uuid.UUID(int=1 << 127))
SESSIONS = ClaudeSessions()


def request_in(folder):
    backend = BackendSettings(type="claude", command=["claude"])
    return AgentRequest(
        "claude", backend, "task", {"HOME": str(folder / "home")}, folder / "work-1", folder / "scratch"
    )


@pytest.fixture
def run(tmp_path):
    """A session's source, and the transcript that its agent writes."""
    request = request_in(tmp_path / "first")
    source = SessionSource(SESSIONS, request)
    return source, SESSIONS.make_folder(request, "") / f"{ID}.jsonl"


def test_a_session_moves_with_its_paths_but_signed_lines_stay_as_they_are(run, tmp_path):
    source, transcript = run
    old, new = tmp_path / "first/work-1", tmp_path / "second/work-1"
    signed = f'{{"thinking":"{old}","signature":"x"}}'
    transcript.write_text(f'"{old}/a {old}0 {ID}"\n{signed}\n"torn')
    (transcript.with_suffix("") / "outputs").mkdir(parents=True)
    (transcript.with_suffix("") / "outputs/1.txt").write_text("long")

    request = request_in(tmp_path / "second")
    resumed = restore_session(SESSIONS, request, *source.read(ID, Allowance(10**6)), fork=True)
    place = SESSIONS.find(request, resumed.id)
    assert resumed.id != ID
    assert place.transcript.read_text() == f'"{new}/a {old}0 {resumed.id}"\n{signed}\n'
    assert (place.side_folders[0] / "outputs/1.txt").read_text() == "long"


@pytest.mark.parametrize("trick", ["link", "linked folder", "linked root", "pipe"])
def test_a_transcript_is_never_read_through_a_link_or_from_a_pipe(run, tmp_path, trick):
    source, transcript = run
    canary = tmp_path / "elsewhere" / transcript.parent.name / transcript.name
    canary.parent.mkdir(parents=True)
    canary.write_text("private\n")
    if trick == "link":
        transcript.symlink_to(canary)
    elif trick == "pipe":
        os.mkfifo(transcript)
    else:
        level = 0 if trick == "linked folder" else 1
        transcript.parents[level].rename(tmp_path / "aside")
        transcript.parents[level].symlink_to(canary.parents[level])
    with pytest.raises(Unusable, match="not found"):
        source.read(ID, Allowance(10**6))


def test_a_session_is_bounded(run):
    source, transcript = run
    transcript.touch()
    os.truncate(transcript, 10**11)
    with pytest.raises(Unusable, match="larger than"):
        source.read(ID, Allowance(10**6))


def test_a_folder_comes_back_without_by_products_or_links_that_lead_out(tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    for folder in (old / "empty", old / "node_modules", new):
        folder.mkdir(parents=True)
    (old / "node_modules/a.js").touch()
    (old / "run").write_bytes(b"\xff\0")
    (old / "run").chmod(0o755)
    (old / "inside").symlink_to("run")
    (old / "outside").symlink_to(tmp_path)
    os.mkfifo(old / "pipe")

    unpack_folder(pack_folder(old, Allowance(10**6)), new)
    assert sorted(os.listdir(new)) == ["empty", "inside", "run"]
    assert ((new / "inside").read_bytes(), os.access(new / "run", os.X_OK)) == (b"\xff\0", True)
