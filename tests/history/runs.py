"""Five commits of main, with a little of everything."""

from accuracy_bot.history.trend import Run
from accuracy_bot.records.settings import Limits
from tests.builders import broken, case, crashed, passing, results, rounding

OLD = {"environment": {"torch": "2.14.1", "triton": "3.5"}}
NEW = {"environment": {"torch": "2.14.1", "triton": "3.6"}}
BUMPED = Limits(tolerance=0.005)


def run(commit, *attempts, **fields):
    return Run(results(*attempts, commit=commit * 40, scope="suite", **fields))


RUNS = [
    run("a", passing("steady", **OLD), passing("breaks", **OLD), rounding("bumped", **OLD)),
    run("b", passing("steady", **OLD), passing("breaks", **OLD), missing=[case("bumped")]),
    run("c", passing("steady", **OLD), crashed("breaks"), rounding("bumped", **OLD)),
    *(
        run(
            commit,
            passing("steady", **NEW),
            broken("breaks", **NEW),
            rounding("bumped", limits=BUMPED, **NEW),
        )
        for commit in "de"
    ),
]
