"""The cases that a change cannot touch, since their inputs are the same on both sides."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from rlperf._git import listed
from rlperf._heartbeat import Progress
from rlperf.measuring import inputs, suites
from rlperf.measuring.inputs import Finder
from rlperf.model.cases import Case
from rlperf.model.inputs import ENVIRONMENT, PROJECT, may_be_sought_natively
from rlperf.model.sides import Side
from rlperf.outputs.plans import Plan


def _is_on_both(base: Side, head: Side, case: Case) -> bool:
    """Whether each side would run its own copy of one benchmark, with the same packages."""
    has_own = (
        not (case.is_in_suite and side.own_files)
        or getattr(suites.own_cases(side).get(case.name), "definition", None) == case.definition
        for side in (base, head)
    )
    return all(has_own) and inputs.contents(base, case).general == inputs.contents(head, case).general


def among(
    base: Side, head: Side, cases: Sequence[Case], long_run: Plan, progress: Progress
) -> Iterator[Case]:
    """Their inputs are found at base, which tends to stay the same from one check to the next."""
    if not (base.place and base.setting and head.setting):
        return
    changed_envs: set[str] = set()  # just making one uses a changed file, so none of its cases is tried
    with Finder(base.place.tree, long_run).saving() as finder:
        for case in sorted(cases, key=lambda case: not case.is_env_step):

            def has_changed(names: set[str], case: Case = case) -> bool:
                is_changed = inputs.inputs_on(base, case, names) != inputs.inputs_on(head, case, names)
                changed_envs.update([case.env] * (is_changed and case.is_env_step))
                return is_changed

            if not _is_on_both(base, head, case):
                continue
            found = finder.remembered(base, case) or finder.remembered(head, case)
            if not found and case.env not in changed_envs:
                progress(f"finding the inputs of {case.title}")
                found = finder.find(base, case, has_changed)
            if found and not has_changed(set(found.inputs.names)) and not found.is_skipped:
                yield case


def test_of_files(base: Side, head: Side, cases: Sequence[Case], long_run: Plan) -> Callable[[str], bool]:
    """Whether a change to a file of the repository can touch these cases, between the sides' commits.

    No commit between is built, so this only guides a search. Its answer is then measured.
    """
    assert base.place and head.place
    with Finder(base.place.tree, long_run).saving() as finder:
        found = [
            (c, finder.remembered(side, c) or finder.find(side, c)) for c in cases for side in (base, head)
        ]
    before, after = (set(listed(place.checkout, "ls-files")) for place in (base.place, head.place))
    by_ending = defaultdict(set)  # an installed file is known by the end of its path
    for source in before | after:
        for start in range(len(parts := source.split("/"))):
            by_ending["/".join(parts[start:])].add(source)
    used, is_general = set[str](), False
    for case, one in found:
        if not one:
            return lambda _: True
        old, new = (inputs.contents(side, case) for side in (base, head))
        is_general |= old.general != new.general
        for name in one.inputs.names:
            root, _, path = name.partition("/")
            sources = (
                by_ending[path.rpartition("-packages/")[2]]
                if root == ENVIRONMENT
                else {path} & (before | after)
            )
            if sources:
                used |= sources if root in (PROJECT, ENVIRONMENT) else set()
            elif old.state(name) != new.state(name):
                if not name.endswith(("/", ".*")):  # a build has made it, from any file
                    return lambda _: True
                used |= before ^ after
    return lambda name: name in used or (is_general and (may_be_sought_natively(name) or "setup" in name))
