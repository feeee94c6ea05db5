"""Regression within and beyond its data, beside peers: `python -m bench.accuracy_series FILE`.

FILE is a CSV table with the columns `series`, `x1` (the size), `x2`, `x3` and `time_us`.
The peers need `pip install extrap linear-tree`.
"""

import argparse
import logging
import warnings

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression

from pimfast._fit.fitting import checked_samples, fit_time
from pimfast._fit.vocabulary import Grammar
from pimfast._formula.numeric import evaluate
from pimfast._model.calls import bound_factor

# How far beyond the training sizes a test reaches. 1 holds out every third inner size.
REACHES = (1, 10, 100)
FEWEST_SIZES = 4


def with_pimfast(known, asked):
    columns = {name: known[name].to_numpy() for name in asked}
    formula = fit_time(checked_samples(columns, known.time_us), Grammar())
    rows = {name: asked[name].to_numpy(float) for name in asked}
    predicted = np.broadcast_to(evaluate(formula.expression, rows), len(asked))
    bounds = (evaluate(bound_factor(formula, level, rows), rows) for level in (0.05, 0.95))
    return predicted, *(predicted * factor for factor in bounds)


def with_extra_p(known, asked):
    from extrap.entities.callpath import Callpath
    from extrap.entities.coordinate import Coordinate
    from extrap.entities.measurement import Measurement
    from extrap.entities.metric import Metric
    from extrap.modelers.multi_parameter.multi_parameter_modeler import MultiParameterModeler
    from extrap.modelers.single_parameter.basic import SingleParameterModeler

    place, metric = Callpath("main"), Metric("time")
    measurements = [
        Measurement(Coordinate(*map(float, point)), place, metric, list(rows.time_us))
        for point, rows in known.groupby(list(asked))
    ]
    is_single = len(asked.columns) == 1
    modeler = SingleParameterModeler() if is_single else MultiParameterModeler()
    function = modeler.model([measurements])[0].hypothesis.function
    points = asked.to_numpy(float)
    return (np.array([function.evaluate(p[0] if is_single else list(p)) for p in points], float),)


def with_linear_tree(known, asked):
    from lineartree import LinearTreeRegressor
    from sklearn.utils.validation import validate_data

    # It still calls a method that scikit-learn 1.7 removed.
    LinearTreeRegressor._validate_data = lambda self, *data, **options: validate_data(
        self, *data, **{name.replace("force_", "ensure_"): v for name, v in options.items()}
    )
    tree = LinearTreeRegressor(LinearRegression()).fit(known[list(asked)].to_numpy(), known.time_us)
    return (np.atleast_1d(tree.predict(asked.to_numpy())),)


METHODS = {"pimfast": with_pimfast, "Extra-P": with_extra_p, "linear-tree": with_linear_tree}


def trials(table, reach, top_share):
    """Yield each series' training rows, and the medians of its test rows."""
    for _, rows in table.groupby("series"):
        names = [name for name in ("x1", "x2", "x3") if rows[name].notna().all()]
        rows = rows.loc[rows.x1 <= top_share * rows.x1.max(), [*names, "time_us"]]
        largest = rows.x1.max()
        if reach == 1:
            is_test = rows.x1.isin(np.unique(rows.x1)[2:-1:3])
            known, test = rows[~is_test], rows[is_test]
        else:
            known, test = rows[rows.x1 <= largest / reach], rows[rows.x1 > largest / 2]
        if known.x1.nunique() >= FEWEST_SIZES and len(test):
            yield known, test.groupby(names, as_index=False).median()


def scored(method, table, reach, top_share):
    factors, coverages, n_failed = [], [], 0
    for known, test in trials(table, reach, top_share):
        measured = test.pop("time_us").to_numpy()
        try:
            predicted, *bounds = method(known, test)
        except ImportError:
            raise
        except Exception:  # A peer may refuse a series, such as one without a grid.
            n_failed += 1
            continue
        ratios = np.where(predicted > 0, predicted / measured, np.inf)
        factors.append(np.median(np.maximum(ratios, 1 / ratios)))
        if bounds:
            coverages.append(np.mean((bounds[0] <= measured) & (measured <= bounds[1])))
    text = f"{np.median(factors):.2f}, {np.sum(np.greater(factors, 10))}, {max(factors):.3g}"
    text += f"; {np.mean(coverages):.0%} covered" if coverages else ""
    return f"{text} ({len(factors)} series, {n_failed} refused)"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--top", type=float, default=1, help="the share of each range to keep")
    arguments = parser.parse_args()
    table = pd.read_csv(arguments.file)
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("The median factor of error, the series beyond a factor of 10, and the worst factor")
    for name, method in METHODS.items():
        for reach in REACHES:
            figures = scored(method, table, reach, arguments.top)
            print(f"  {name:12} at {reach:3} times the range: {figures}", flush=True)


if __name__ == "__main__":
    main()
