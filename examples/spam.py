"""Bagging, a forest and boosting on the spam data, as in Hastie et al., figures 15.1 and 15.4.

    python examples/spam.py spam.csv spam_traintest.csv --picture spam.png

The first file has the 57 columns and `spam`. The second has `test`, 1 for the book's test rows.
"""

import argparse

import numpy as np
from matplotlib import pyplot
from sklearn.ensemble import GradientBoostingClassifier

import steadyforest as sf

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("table")
parser.add_argument("split")
parser.add_argument("--trees", type=int, default=2500)
parser.add_argument("--picture", default="spam.png")
options = parser.parse_args()

X = sf.read_table(options.table)
y, is_test = X.pop("spam"), sf.read_table(options.split)["test"] == 1
train, test = (X[~is_test], y[~is_test]), (X[is_test], y[is_test])
figure, (left, right, third) = pyplot.subplots(1, 3, figsize=(13, 3.8), layout="constrained")

forests = {"bagging": sf.BaggingClassifier, "random forest": sf.RandomForestClassifier}
for name, kind in forests.items():
    model = kind(n_estimators=options.trees, random_state=0, n_jobs=-1).fit(*train)
    sf.plots.oob_curve(sf.oob_curve(model, *test), label=name, ax=left)
    noise, left_out = sf.seed_noise(model, *test), sf.seed_noise(model)
    print(
        f"{name}: test error {1 - noise.score:.2%} (seed SD {noise.score_sd:.2%}, sampling SE "
        f"{noise.sampling_se:.2%}), out of bag {1 - left_out.score:.2%}"
    )
sf.plots.oob_curve(sf.oob_curve(model), label="out of bag", ax=right)
sf.plots.oob_curve(sf.oob_curve(model, *test), label="test", ax=right)

boosting = GradientBoostingClassifier(
    n_estimators=options.trees, max_leaf_nodes=5, max_depth=None, learning_rate=0.05, random_state=0
).fit(*train)
errors = [np.mean(labels != test[1]) for labels in boosting.staged_predict(test[0])]
print(f"gradient boosting: test error {errors[-1]:.2%}")
left.plot(np.arange(1, options.trees + 1), errors, color="#4c9a5b", label="gradient boosting")
left.legend(frameon=False)
left.set(title="Test error", ylim=(0.04, 0.07))
right.set(title="The random forest", ylim=(0.04, 0.07))

correlation = sf.tree_correlation(model, X, y)
print(correlation)
sf.plots.tree_correlation(correlation, ax=third).set_title("Fewer candidates, less alike")
figure.savefig(options.picture, dpi=100)
