from types import SimpleNamespace

from protox_ray.report.prototypes.reasons import overall_reasons


def said(shares):
    (sentence,) = overall_reasons(SimpleNamespace(agent_shares=shares, shares=None))
    return sentence.removeprefix("The agent's actions rest on ")


def test_only_a_part_that_never_counted_is_said_not_to():
    assert said({"camera": 1.0, "radio": 0.0}) == "camera (100%), and not on radio."
    assert said({"camera": 0.997, "alarm": 0.003}) == "camera (100%), and hardly on alarm."


def test_many_slight_shares_are_not_dismissed():
    rays = {f"ray {number}": 0.002 for number in range(300)}
    sentence = said({"camera": 0.4} | rays)
    assert sentence.endswith("and 295 others, and hardly on ray 298 or ray 299.")
