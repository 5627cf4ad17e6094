"""A tree, bagging and a forest on the MNIST digits, and what tuning the forest gains.

    python examples/mnist.py [mnist.npz] --picture mnist.png

The file holds X (70,000 by 784) and y, with the test set last. Without it, OpenML is asked.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from sklearn.datasets import fetch_openml

import steadyforest as sf

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("file", nargs="?")
parser.add_argument("--trees", type=int, default=100)
parser.add_argument("--tuning-rows", type=int, default=6000)
parser.add_argument("--picture", default="mnist.png")
options = parser.parse_args()

if options.file:
    with np.load(options.file) as file:
        X, y = file["X"], file["y"]
else:
    X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
n_train = len(y) * 6 // 7
train, test = (X[:n_train], y[:n_train]), (X[n_train:], y[n_train:])
figure, (left, right) = pyplot.subplots(1, 2, figsize=(11, 4), layout="constrained")

tree = sf.DecisionTreeClassifier(random_state=0).fit(*train)
print(f"one tree: test error {1 - tree.score(*test):.2%}")
for name, kind in {"bagging": sf.BaggingClassifier, "forest": sf.RandomForestClassifier}.items():
    model = kind(n_estimators=options.trees, random_state=0, n_jobs=-1).fit(*train)
    curves = {"test": sf.oob_curve(model, *test), "out of bag": sf.oob_curve(model)}
    for rows, curve in curves.items():
        sf.plots.oob_curve(curve, label=f"{name}, {rows}", ax=left)
        print(f"{name}: {rows} error {curve['error'].iloc[-1]:.2%}")
    # Each training row is judged by about 37% of the trees.
    fewer = curves["test"]["error"][: round(0.37 * options.trees)].iloc[-1]
    print(f"{name}: test error with 37% of the trees {fewer:.2%}")
left.set(title="Error against trees", ylim=(0.02, 0.1))

table = sf.tune(
    sf.RandomForestClassifier(random_state=0, n_jobs=-1),
    X[: options.tuning_rows],
    y[: options.tuning_rows],
    min_samples_leaf=[1, 3, 10],
    n_estimators=[options.trees // 2, options.trees, 2 * options.trees],
)
print(table.to_string())
sf.plots.tuning(table, ax=right).set_title(f"Tuning on {options.tuning_rows:,} rows")
figure.savefig(options.picture, dpi=100)
