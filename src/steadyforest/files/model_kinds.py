"""Every class that a model file may hold, under the tag that the file knows it by.

A tag, and the names of the fields saved with it, are kept for ever. Where the class lives is not.
A class whose fields a kernel indexes with has a method `_check_loaded`, which raises `ValueError`
unless they are sound. It is called once its own fields, and all within them, have been loaded.
"""

# Estimators: their parameters, and the attributes that pickle would keep.
ESTIMATORS = {
    "tree-classifier": "estimators.trees.DecisionTreeClassifier",
    "tree-regressor": "estimators.trees.DecisionTreeRegressor",
    "bagging-classifier": "estimators.bagging.BaggingClassifier",
    "bagging-regressor": "estimators.bagging.BaggingRegressor",
    "forest-classifier": "estimators.forests.RandomForestClassifier",
    "forest-regressor": "estimators.forests.RandomForestRegressor",
    "sarf-classifier": "estimators.sarf.SARFClassifier",
    "sarf-regressor": "estimators.sarf.SARFRegressor",
    "steady-classifier": "estimators.steady.SteadyForestClassifier",
    "steady-regressor": "estimators.steady.SteadyForestRegressor",
    "quantile-regressor": "estimators.quantiles.QuantileForestRegressor",
    "survival-forest": "estimators.survival.SurvivalForest",
    "unsupervised-forest": "estimators.unsupervised.UnsupervisedForest",
    "imputer": "estimators.imputer.ForestImputer",
}

# Dataclasses and named tuples: their fields.
RECORDS = {
    "model": "forest.model.Model",
    "schema": "data.schema.Schema",
    "target": "data.targets.Target",
    "smoothing": "forest.smoothing.Smoothing",
    "survival-target": "data.survival.SurvivalTarget",
    "members": "kernels.members.Members",
    "calibration": "forest.quantiles.Calibration",
    "imputation": "forest.imputing.Imputation",
    "bags": "forest.bags.Bags",
    "sampling": "kernels.draws.Sampling",
}
