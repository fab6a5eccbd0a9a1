from benchmarks.projection import Trace


def test_stages_that_do_not_follow_each_other_share_the_cores():
    trace = Trace(start_seconds=1)
    start = trace.add("driver", [], driver=2)
    wide, narrow = trace.add("wide", [start], tasks=[4, 4, 4]), trace.add("narrow", [start], tasks=[6])
    trace.add("last", [wide, narrow], tasks=[1, 1])
    assert [max(trace.ends(cores)) for cores in (1, 2, 4)] == [23, 14, 10]
    found = trace.projection(4)
    assert (found["speed-up"], found["waits for"]) == (2.3, {"narrow": 6, "last": 1})
