"""`fake_shunter` is a fixture that comes with the package."""

from tickets import BY_HAND, Routing, route

from shunter import Category
from shunter.testing import PENDING


def test_a_ticket_goes_where_the_agent_says(fake_shunter):
    fake_shunter.answer = lambda job: {"team": "billing", "urgent": "twice" in job.prompt}
    assert route(fake_shunter, 1, "I was charged twice") == Routing(team="billing", urgent=True)


def test_a_ticket_is_paid_for_once(fake_shunter):
    fake_shunter.answer = Routing(team="engineering", urgent=False)
    assert route(fake_shunter, 1, "It crashes") == route(fake_shunter, 1, "It crashes")
    assert len(fake_shunter.list()) == 1


def test_an_unknown_team_is_left_to_a_person(fake_shunter):
    fake_shunter.answer = {"team": "legal", "urgent": True}
    assert route(fake_shunter, 1, "I will sue") == BY_HAND


def test_a_failure_is_left_to_a_person(fake_shunter):
    fake_shunter.answer = Category.QUOTA
    assert route(fake_shunter, 1, "Hello") == BY_HAND


def test_a_slow_job_is_cancelled(fake_shunter):
    fake_shunter.answer = PENDING
    assert route(fake_shunter, 1, "Hello", timeout=0.01) == BY_HAND
    assert fake_shunter.list()[0].state == "cancelled"
