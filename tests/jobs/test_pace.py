from contextlib import closing

from app.jobs.pace import Pace
from app.state.replica import Replica


def test_commits_shrink_to_a_short_wait_only_while_others_write(settings):
    now = 0.0

    def sizes(commits, seconds_a_row, *, beside_writes):
        nonlocal now
        found = []
        for _ in range(commits):
            if beside_writes:
                with replica.write():
                    pass
            with pace.commit(pace.rows):
                now += pace.rows * seconds_a_row
            found.append(pace.rows)
        return found

    with closing(Replica(settings)) as replica:
        pace = Pace(replica, 16_000, lambda: now)
        assert sizes(3, 2**-14, beside_writes=False) == [8000, 16_000, 16_000]
        # 819 rows take 25 ms.
        assert sizes(2, 2**-15, beside_writes=True) == [819, 819]
        assert sizes(1, 2**-8, beside_writes=True) == [500]
        assert sizes(2, 2**-20, beside_writes=True) == [1000, 2000]
        now += 60
        assert sizes(3, 2**-14, beside_writes=False) == [4000, 8000, 16_000]
