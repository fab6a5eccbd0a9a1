from longtail.report.scores import metric_groups


def test_the_best_error_is_the_lowest_and_an_unknown_metric_is_kept():
    groups = metric_groups({"a": {"rmse": 0.9, "luck@5": 0.1}, "b": {"rmse": 0.8, "luck@5": 0.2}})
    assert {heading: [(row.label, row.best) for row in rows] for heading, rows in groups.items()} == {
        "Rating error": [("RMSE", 0.8)],
        "Other": [("luck@5", 0.2)],
    }
