"""A check as JUnit XML, which CI services show: a suite for each agent, a case for each rule."""

from protox_ray.report.check import verdict as words
from protox_ray.report.common.scores import Figures
from protox_ray.text import one_line


def junit_of(result: Figures) -> bytes:
    """`undecided` is a failure too, since a skipped case would let a release through."""
    from junitparser import Failure, JUnitXml, TestCase, TestSuite

    document = JUnitXml("protox check")
    for agent in words.checks_in(result):
        suite = TestSuite(one_line(agent.agent))
        for rule in agent.requirements:
            case = TestCase(one_line(rule.rule), classname=one_line(agent.agent))
            case.system_out = one_line(words.evidence(agent, rule))
            if not rule.passes:
                failure = Failure(case.system_out, words.status(rule))
                failure.text = one_line(words.example(rule))
                case.result = [failure]
            suite.add_testcase(case)
        document.add_testsuite(suite)
    document.update_statistics()
    return bytes(document.tostring())
