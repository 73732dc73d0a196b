"""`decompose` beside scikit-learn's imputers and interpolation, on each Parquet table in a folder.

    pip install -r benches/requirements.txt
    cargo build --release
    python benches/tables.py FOLDER

Each table is first run as it is, which tells its features and its codes for no reading. Then its
first rows lose cells, or get wrong ones. The result is a Markdown table.
"""

import argparse
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from peers import Array, subseg
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer, KNNImputer

HIDDEN_SHARE, OUTAGE_ROWS, WRONG_SHARE = 0.1, 50, 0.01

# Added to both errors of a ratio, so that two fills that are all but exact count as equal.
NEGLIGIBLE_ERROR = 0.02


@dataclass
class Result:
    summary: dict[str, Any]
    clean: pd.DataFrame
    listed: Array
    seconds: float


def decompose(table: pd.DataFrame, *options: str) -> Result:
    with tempfile.TemporaryDirectory() as name:
        path, output = Path(name, "table.parquet"), Path(name, "result")
        table.to_parquet(path, index=False)
        summary, seconds = subseg("decompose", path, "-o", output, *options)
        names = [feature["name"] for feature in summary["feature_details"]]
        cells = pd.read_parquet(output / "sparse.parquet")
        listed = np.zeros((len(table), len(names)), bool)
        listed[cells["row"], cells["feature"]] = True
        return Result(summary, pd.read_parquet(output / "clean.parquet")[names], listed, seconds)


def readings(table: pd.DataFrame, summary: dict[str, Any], rows: int) -> pd.DataFrame:
    """The first rows of the features that vary there, with their codes as gaps."""
    codes = {feature["name"]: feature.get("codes", []) for feature in summary["feature_details"]}
    head = table[list(codes)].head(rows).astype(float)
    head = head.mask(head.isin(codes))
    return head.loc[:, head.std() > 0]


def outages(shape: tuple[int, int], random: np.random.Generator) -> Array:
    """One for each feature in each thousand rows."""
    hidden = np.zeros(shape, bool)
    for column in hidden.T:
        for start in random.integers(max(1, shape[0] - OUTAGE_ROWS), size=max(1, shape[0] // 1000)):
            column[start : start + OUTAGE_ROWS] = True
    return hidden


def fill_errors(table: pd.DataFrame, hidden: Array) -> tuple[dict[str, float], float]:
    """Each tool's root mean square error in deviations, and the iterative imputer's time over subseg's."""
    hidden = hidden & table.notna().to_numpy()
    standard = (table - table.mean()) / table.std()
    holed = standard.mask(hidden)
    # With every feature as a predictor, a wide table takes it hours.
    effort = {"max_iter": 2, "n_nearest_features": 50} if table.shape[1] > 60 else {"max_iter": 5}
    start = time.perf_counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        iterative = IterativeImputer(random_state=0, **effort).fit_transform(holed)
    seconds = time.perf_counter() - start
    ours = decompose(table.mask(hidden), "--features", "*")
    fills = {
        "subseg": ((ours.clean - table.mean()) / table.std()).fillna(0).to_numpy(),
        "iterative": iterative,
        "neighbours": KNNImputer().fit_transform(holed),
        "interpolation": holed.interpolate(limit_direction="both").to_numpy(),
    }
    truth = standard.to_numpy()
    errors = {tool: float(np.sqrt(np.mean((fill - truth)[hidden] ** 2))) for tool, fill in fills.items()}
    return errors, seconds / ours.seconds


def f1(table: pd.DataFrame, wrong: Array, random: np.random.Generator) -> float:
    """Of the listed cells, when some take their `wrong` value, where that is two deviations away or more."""
    far = np.abs(wrong - table.to_numpy()) > 2 * table.std().to_numpy()
    truth = far & (random.random(table.shape) < WRONG_SHARE / far.mean())
    listed = decompose(table.mask(truth, wrong), "--features", "*").listed
    return float(2 * (listed & truth).sum() / (listed.sum() + truth.sum()))


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=4000, help="of each table, for fills and wrong cells")
    parser.add_argument("--exclude", default="", help="comma-separated columns that are no features")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    random = np.random.default_rng(arguments.seed)
    tools = ["subseg", "iterative", "neighbours", "interpolation"]
    line("Table", "Listed", *map(str.capitalize, tools), "F1, spikes", "F1, swaps")
    line(*["---"] * 8)
    ratios, speeds, scores = [], [], []
    for path in sorted(arguments.folder.glob("*.parquet")):
        whole = pd.read_parquet(path).drop(columns=arguments.exclude.split(","), errors="ignore")
        untouched = decompose(whole)
        table = readings(whole, untouched.summary, arguments.rows)
        gaps = random.random(table.shape) < HIDDEN_SHARE, outages(table.shape, random)
        errors, times = zip(*(fill_errors(table, hidden) for hidden in gaps), strict=True)
        for each in errors:
            best = min(each[tool] for tool in tools[1:])
            ratios.append((each["subseg"] + NEGLIGIBLE_ERROR) / (best + NEGLIGIBLE_ERROR))
        speeds.extend(times)

        values, signs = table.to_numpy(), random.choice([-1, 1], table.shape)
        spikes = values + signs * random.uniform(4, 10, table.shape) * table.std().to_numpy()
        scores.append([f1(table, wrong, random) for wrong in (spikes, random.permuted(values, axis=0))])
        fills = (" / ".join(f"{each[tool]:.2f}" for each in errors) for tool in tools)
        line(path.stem, f"{untouched.listed.mean():.2%}", *fills, *(f"{score:.2f}" for score in scores[-1]))
    print(f"\nError of fills over the best peer's for each case, geometric mean: {geometric(ratios):.2f}")
    print(f"Time of the iterative imputer over subseg's, geometric mean: {geometric(speeds):.1f}")
    print("Mean F1 on spikes and on swaps: {:.2f}, {:.2f}".format(*np.mean(scores, axis=0)))


def geometric(values: list[float]) -> float:
    return float(np.exp(np.mean(np.log(values))))


if __name__ == "__main__":
    main()
