"""What a command says of jobs that it has stored, and that cannot start."""

from tests.support.agents import ANSWER, LOGGED_OUT, agent


def test_a_command_says_when_its_jobs_will_wait_for_a_closed_chain_and_its_advice_works(fleet):
    fleet.start(backends={"a": agent(LOGGED_OUT, ANSWER), "b": agent(ANSWER)})
    failed = fleet.run(chain="a")

    said = fleet.cli("retry", "--failed-as", "auth", "--yes").stderr
    assert "1 job(s) will wait for a backend to open: a (auth). `shunter resume a` opens it now." in said
    assert fleet.cli("submit", "p", "--chain", "a,b").stderr == ""
    assert fleet.cli("submit", "p", "--chain", "a", "--delay", "1h").stderr == ""

    fleet.client.resume("a")
    assert fleet.client.wait(failed.id, 90).result.text == "ok"
