"""The sections that a result may have, and what is said of a whole result."""

from collections.abc import Iterator, Sequence
from pkgutil import resolve_name

from protox_ray.report.agent.section import AgentSection
from protox_ray.report.common.scores import Figures
from protox_ray.report.section import Section
from protox_ray.report.stored import Stored

# By their key in `result.json`, in the order that they are shown. One is imported when it is met.
SECTIONS = {
    "tree": "protox_ray.report.tree.section:TreeSection",
    "requirements": "protox_ray.report.check.enforced:EnforcedSection",
    "prototypes": "protox_ray.report.prototypes.section:PrototypeSection",
    "comparison": "protox_ray.report.comparison.section:ComparisonSection",
    "audit": "protox_ray.report.audit.log_section:audit_section",
    "diagnosis": "protox_ray.report.diagnosis.section:DiagnosisSection",
    "check": "protox_ray.report.check.section:CheckSection",
    "stress": "protox_ray.report.stress.section:StressSection",
}


def sections_of(whole: Stored) -> list[Section]:
    """The agent has a section to itself only if there is no other."""
    stages = dict.fromkeys(whole.result, whole)
    stages |= {key: part for part in whole.parts for key in part.result}
    sections = [
        resolve_name(name)({**whole.result, **stages[key].result}, stages[key])
        for key, name in SECTIONS.items()
        if key in stages
    ]
    return sections or ([AgentSection(whole.result, whole)] if "agent" in whole.result else [])


def carried_by(result: Figures) -> list[str]:
    """The cautions of its inputs. Earlier results kept only the environment's, beside a tree."""
    return list(result.get("input_cautions") or result.get("agent", {}).get("env_cautions", ()))


def cautions_by_section(whole: Stored, sections: Sequence[Section]) -> Iterator[list[str]]:
    """The first section's begin with those that the environment, agent and data carried."""
    carried = carried_by(whole.result)
    for section in sections:
        yield list(dict.fromkeys([*carried, *section.cautions()]))
        carried = []


def cautions_of(whole: Stored) -> list[str]:
    """Where not to trust a result."""
    return [text for texts in cautions_by_section(whole, sections_of(whole)) for text in texts]
