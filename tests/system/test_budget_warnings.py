"""A dollar cap cannot count a backend that has no cost, and the job says so however it ends."""

from tests.support.agents import ANSWER, LOGGED_OUT, REFUSED, agent


def test_a_job_says_which_dollar_caps_could_not_count_it_whether_it_fails_or_succeeds(fleet):
    backends = {"works": agent(ANSWER), "refuses": agent(REFUSED, daily_cost_usd=5), "locked": agent(LOGGED_OUT)}
    fleet.start(backends=backends)
    client = fleet.client
    jobs = [client.submit("task", chain=name, max_cost_usd=1) for name in backends]

    succeeded, failed, turned_away = (client.wait(job.id, 60) for job in jobs)

    assert succeeded.result.warnings == ("max_cost_usd does not count what works spent: it reported no usage",)
    assert failed.attempts[-1].warnings == (
        "max_cost_usd does not count what refuses spent: it reported no usage",
        "daily_cost_usd does not count what refuses spent: it reported no usage",
    )
    assert "warning: max_cost_usd does not count" in fleet.cli("wait", failed.id).stderr
    assert turned_away.attempts[-1].warnings == ()
    compared = [(each.backend, each.success_rate, each.unpriced_attempts) for each in client.stats()]
    assert compared == [("works", 1, 1), ("locked", 0, 0), ("refuses", 0, 1)]
