"""Forests without a target."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import ClusterMixin

from steadyforest.data.matrix import describe, is_sparse
from steadyforest.estimators.base import Fitted
from steadyforest.estimators.parameters import documented
from steadyforest.forest.clusters import disagreement, scaling, spectral_clusters
from steadyforest.forest.contrast import grow_contrast
from steadyforest.forest.proximities import Proximities
from steadyforest.forest.settings import whole
from steadyforest.forest.storage import take_trees
from steadyforest.forest.streams import resolve_seed
from steadyforest.kernels.arrays import Floats, Ints
