"""What the bounds cost: the cut of stored neighbour lists, the head of `ease`, and the cap on links."""

import argparse
from pathlib import Path

import longtail
from benchmarks import ours
from benchmarks.datasets import DATASETS, write_folds
from benchmarks.generate import generated
from longtail.compute.session import SparkSettings, spark_cluster

KNN = ["item_knn", "user_knn"]
UNBOUNDED = 10**9
Splits = dict[str, tuple[Path, Path]]
"""A train and a test file, by the name of the data."""


def neighbor_cut(public: Splits) -> None:
    print("| data | stored neighbours | item_knn RMSE | user_knn RMSE |\n|---|---|---|---|")
    splits = {name: files for name, files in public.items() if DATASETS[name].scale}
    # The public sets are too small for the default to cut anything.
    splits["generated"] = generated("square", "train"), generated("square", "test")
    for source, (train, test) in splits.items():
        for label, cut in {"all": UNBOUNDED, "default": "", "1,000": 1000, "300": 300}.items():
            errors = ours.compare(train, test, KNN, [f"models.{name}.stored_neighbors={cut}" for name in KNN])
            print(
                f"| {source} | {label} |",
                *(f"{errors[name]['rmse']:.4f} |" for name in KNN),
                flush=True,
            )


def ease_head(public: Splits) -> None:
    print("\n| data | recall@10 of ease: default head | all items |\n|---|---|---|")
    for name, (train, test) in public.items():
        results = (
            ours.compare(train, test, ["ease"], [f"evaluation.max_users={UNBOUNDED}", *limit])["ease"]
            for limit in ([], ["models.ease.max_items=30000"])
        )
        print(f"| {name} |", *(f"{result['recall@10']:.4f} |" for result in results), flush=True)


def link_cap() -> None:
    spark = spark_cluster(SparkSettings()).spark

    def pairs(cap: int) -> set[tuple[str, str]]:
        found = longtail.similarity(
            spark.read.parquet(str(generated("skewed"))), k=50, settings={"similarities.max_links": cap}
        )
        return set(found.select("id", "neighbor_id").toPandas().itertuples(index=False, name=None))

    exact = pairs(UNBOUNDED)
    print("\n| similarities.max_links | share of the exact top 50 |\n|---|---|")
    for cap in (10_000, 2000):
        print(f"| {cap:,} | {len(pairs(cap) & exact) / len(exact):.4f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="holds one folder for each data set")
    data = parser.parse_args().data
    first_folds = {name: write_folds(dataset, data)[0] for name, dataset in DATASETS.items()}
    neighbor_cut(first_folds)
    ease_head(first_folds)
    link_cap()
